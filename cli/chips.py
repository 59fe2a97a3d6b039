"""The commands that put a model on a chip."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from .. import flows
from ..flows.runs.results import EngineName
from ..hw.designs import load_design
from ..hw.params import UnitParams
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ
from ..inputs.errors import InputError
from ..inputs.outputs import check_output
from ..sim.chip.memory import MemoryName
from .design_options import Design, Overrides, clock_option
from .output import AsJson, show_result
from .progress import shown_progress

Checkpoint = Annotated[
    Path | None, typer.Option(help="Another checkpoint to run on the same build. [default: the design's model]")
]


def _design_beside(design: str, overrides: list[str] | None, *outputs: Path | None) -> UnitParams:
    """Loads a design whose file none of the outputs may replace. A flow gets the parameters, so it cannot tell."""
    for output in filter(None, outputs):
        check_output(output, [design])
    return load_design(design, *overrides or ())


def run(
    design: Design,
    overrides: Overrides = None,
    image: Annotated[
        Path | None, typer.Option(help="A nano image, or one whose tokens a checkpoint is to take.")
    ] = None,
    tokens: Annotated[
        list[Path] | None, typer.Option(help="Ids, as .npy or text. Repeat it, or give a list of lists, for several.")
    ] = None,
    prompt: Annotated[list[str] | None, typer.Option(help="Text, in place of ids. Repeat it for several.")] = None,
    generate: Annotated[int, typer.Option(help="Further positions, each fed by the token chosen before it.")] = 0,
    temperature: Annotated[
        float | None, typer.Option(help="Sample the tokens. [default: 0, the argmax; 1 with --top-p]")
    ] = None,
    top_p: Annotated[
        float | None, typer.Option(help="Sample among the likeliest tokens that have this probability.")
    ] = None,
    stop: Annotated[list[str] | None, typer.Option(help="End a sequence at this id, or at this text.")] = None,
    engine: Annotated[EngineName, typer.Option(help="The Verilog, its exact model, or the float reference.")] = "rtl",
    logits: Annotated[
        Path | None, typer.Option(help="Write the logits to this .npy file, or .npz for several sequences.")
    ] = None,
    checkpoint: Checkpoint = None,
    save: Annotated[Path | None, typer.Option(help="Write the state and cache to this file.")] = None,
    resume: Annotated[Path | None, typer.Option(help="Go on from a file that --save wrote.")] = None,
    drafts: Annotated[Path | None, typer.Option(help="Guesses at the next ids. Those that are right are kept.")] = None,
    memory: Annotated[MemoryName, typer.Option(help="The memory's delays; slow doubles its latency.")] = "timed",
    seed: Annotated[int, typer.Option(help="Decides the delays, the power-up state, sampling and a seeded image.")] = 0,
    profile: Annotated[bool, typer.Option("--profile", help="Show what limits the speed, and a timeline.")] = False,
    trace: Annotated[Path | None, typer.Option(help="Write a timeline that Perfetto opens to this file.")] = None,
    clock_mhz: Annotated[float, clock_option("Clock that turns cycles into tokens per second.")] = DEFAULT_CLOCK_MHZ,
    as_json: AsJson = False,
) -> int:
    """Decode tokens, or continue a text, on a chip."""
    params = _design_beside(design, overrides, logits, save, trace)
    if profile and engine != "rtl":
        raise InputError(f"the {engine} engine counts no cycles, so it has no profile; choose --engine rtl")
    with shown_progress() as progress:
        result = flows.run(
            params,
            image=image,
            tokens=tokens or None,
            prompt=prompt or None,
            generate=generate,
            temperature=temperature,
            top_p=top_p,
            stop=[int(each) if re.fullmatch("[0-9]{1,12}", each) else each for each in stop or ()],
            engine=engine,
            logits=logits,
            checkpoint=checkpoint,
            resume=resume,
            save=save,
            drafts=drafts,
            memory=memory,
            seed=seed,
            clock_mhz=clock_mhz,
            trace=trace,
            on_text=None if as_json else progress.write,
            progress=progress,
        )
    if not as_json and len(result.sequences) == 1:
        # Its text has been printed already.
        result = replace(result, sequences=(replace(result.sequences[0], text=None),))
    show_result(result, as_json, profile=profile)
    if prompt and not (generate or as_json or save):
        print("To let the prompt go on, add --generate N.")
    return 0 if result.passed else 1


def compile_model(
    design: Design,
    overrides: Overrides = None,
    checkpoint: Checkpoint = None,
    listing: Annotated[Path | None, typer.Option(help="Write the program, as text, to this file.")] = None,
    after: Annotated[
        list[str] | None,
        typer.Option(metavar="PASS", help="Print the result of graph, place, tile, schedule, allocate or emit."),
    ] = None,
    write_image: Annotated[Path | None, typer.Option(help="Write the memory that the chip starts from.")] = None,
    tokens: Annotated[list[Path] | None, typer.Option(help="The image's ids, once for each sequence.")] = None,
    generate: Annotated[int, typer.Option(help="Further positions in the image.")] = 0,
    seed: Annotated[int, typer.Option(help="Decides weights and ids that are not given.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Compile a chip's program and memory plan. Only an image needs weights."""
    params = _design_beside(design, overrides, listing, write_image)
    with shown_progress() as progress:
        result = flows.compile_model(
            params,
            checkpoint=checkpoint,
            listing_file=listing,
            image_file=write_image,
            tokens=tokens or None,
            generate=generate,
            seed=seed,
            after=tuple(after or ()),
            progress=progress,
        )
    show_result(result, as_json)


def write_checkpoint(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="k3-mini, or a config.json.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder to write to.")],
    seed: Annotated[int, typer.Option(help="Decides the weights.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Write a Hugging Face checkpoint folder with seeded weights."""
    show_result(flows.write_checkpoint(model, output, seed=seed), as_json)
