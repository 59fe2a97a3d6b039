"""The command that checks a design."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from .. import flows
from ..flows.generation import top_name
from ..hw.designs import load_design
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ
from ..hw.technology.mapping import RecipeName
from ..sim.runner import Simulator
from .design_options import Design, Overrides, clock_option
from .output import AsJson, show_result
from .progress import shown_progress
from .technology_options import DontUse, FlipFlopsBelow, Liberty, Macros


def verify(
    design: Design,
    overrides: Overrides = None,
    sim: Annotated[Simulator, typer.Option(help="Verilator powers up at random; Icarus as X.")] = "verilator",
    seed: Annotated[int, typer.Option(help="Decides the data, the stalls and the power-up state.")] = 0,
    only: Annotated[str, typer.Option("--filter", help="Run only the cases whose names contain this.")] = "",
    waves: Annotated[bool, typer.Option("--waves", help="Write a trace to build/waves.")] = False,
    wave_format: Annotated[
        Literal["vcd", "fst"] | None, typer.Option(help="Write the trace in this format. [default: vcd]")
    ] = None,
    rtl: Annotated[Path | None, typer.Option(help="A generated folder, to check its Verilog with your edits.")] = None,
    clock_mhz: Annotated[float, clock_option("Clock to simulate, and to map a netlist for.")] = DEFAULT_CLOCK_MHZ,
    netlist: Annotated[bool, typer.Option("--netlist", help="Run on the gates that synth maps, not the RTL.")] = False,
    recipe: Annotated[RecipeName | None, typer.Option(help="The netlist's recipe. [default: area]")] = None,
    liberty: Liberty = None,
    dont_use: DontUse = None,
    macros: Macros = None,
    flip_flops_below: FlipFlopsBelow = None,
    coverage: Annotated[bool, typer.Option("--coverage", help="Report line, toggle and functional coverage.")] = False,
    as_json: AsJson = False,
) -> int:
    """Check the Verilog, or its gates, against the exact model."""
    params = load_design(design, *overrides or ())
    trace = (
        Path("build", "waves", f"{top_name(params, None)}_{sim}.{wave_format or 'vcd'}")
        if waves or wave_format
        else None
    )
    with shown_progress() as progress:
        result = flows.verify(
            design,
            *overrides or (),
            simulator=sim,
            seed=seed,
            only=only,
            waves=trace,
            clock_mhz=clock_mhz,
            netlist=netlist,
            recipe=recipe,
            liberty=liberty,
            dont_use=dont_use or (),
            coverage=coverage,
            rtl=rtl,
            macros=macros,
            flip_flops_below=flip_flops_below,
            progress=progress,
        )
    show_result(result, as_json)
    return 0 if result.passed else 1
