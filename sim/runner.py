"""Runs a bench on a design under Verilator or Icarus.

cocotb's own runner is not used: it finds programs only on this process's PATH, judges builds by file times, and
compiles Verilator's runtime again for every design.
"""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import cocotb_tools.config
import find_libpython

from ..hw.rtl import Rtl
from ..hw.streams import Stream
from ..inputs.errors import ToolError
from ..toolchain.cache import scratch_folder
from ..toolchain.files import write_files
from ..toolchain.process import run_tool, tool_error
from ..toolchain.programs import ICARUS, VERILATOR, Program
from ..toolchain.progress import Progress, quiet
from .case import Case, CaseResult
from .verilator import build_for_cocotb, write_sources
from .waves import is_fst, with_case_signal

Simulator = Literal["verilator", "icarus"]
SIMULATORS = {"verilator": VERILATOR, "icarus": ICARUS}


def run_cases(rtl: Rtl, streams: Sequence[Stream], cases: Sequence[Case], **options: Any) -> list[CaseResult]:
    """Runs a unit's bench. The options are those of `run_bench`."""
    plan = {
        "streams": [asdict(stream) for stream in streams],
        "cases": [{**vars(case), "pace": asdict(case.pace)} for case in cases],
    }
    return run_bench(rtl, "bench", plan, {}, **options)


def run_bench(
    rtl: Rtl,
    bench: str,
    plan: dict[str, Any],
    files: Mapping[str, bytes],
    *,
    long_runs: bool = False,
    simulator: Simulator = "verilator",
    seed: int = 0,
    clock_mhz: float = 100.0,
    waves: Path | None = None,
    folder: Path | None = None,
    progress: Progress = quiet,
) -> list[CaseResult]:
    """The seed decides the stalls and, under Verilator, the power-up state. Icarus powers up as X.

    `waves` is written as FST if it ends in `.fst`, and else as VCD.
    A caller that shares files with the Verilog gives the working `folder`.
    """
    program, cases = SIMULATORS[simulator].get(progress), plan["cases"]
    rtl = with_case_signal(rtl) if waves else rtl
    with nullcontext(folder) if folder else scratch_folder() as folder:
        (folder / "plan.json").write_text(json.dumps({"seed": seed, "period_ps": round(1e6 / clock_mhz), **plan}))
        for name, content in files.items():
            (folder / name).write_bytes(content)
        progress(f"building {rtl.top.name} with {simulator}")
        if simulator == "verilator":
            # Verilator's seed must be positive and fit 31 bits.
            power_up = ["+verilator+rand+reset+2", f"+verilator+seed+{seed % (2**31 - 1) + 1}"]
            command = [
                build_for_cocotb(program, rtl, waves=waves, long_runs=long_runs),
                *power_up,
                *(["--trace"] if waves else []),
            ]
        else:
            command = _build_with_icarus(program, rtl, folder, waves=waves)
        progress(f"simulating {rtl.top.name} with {simulator}")
        results = folder / "results.jsonl"
        results.touch()
        shown = 0

        def show_progress() -> None:
            nonlocal shown
            if shown < (done := results.read_text().count("\n")) < len(cases):
                progress(f"simulating {cases[done]['name']} ({done + 1} of {len(cases)})")
                shown = done

        env = {**program.env, **_cocotb_env(rtl, simulator), "COCOTB_TEST_MODULES": f"{__package__}.{bench}"}
        log = run_tool(simulator, command, folder, env=env, each_second=show_progress)
        lines = results.read_text().splitlines()
        if len(lines) != len(cases):
            raise tool_error(simulator, f"stopped after {len(lines)} of {len(cases)} cases", log)
        if waves:
            write_files(waves.parent, {waves.name: folder / ("dump.fst" if is_fst(waves) else "dump.vcd")})
        return [CaseResult(**json.loads(line)) for line in lines]


def _build_with_icarus(icarus: Program, rtl: Rtl, folder: Path, *, waves: Path | None) -> list[str | Path]:
    (folder / "options.f").write_text("+timescale+1ps/1ps\n")
    arguments = [
        "-g2005" if rtl.is_generated else "-g2012",
        "-f",
        "options.f",
        "-o",
        "simulation",
        "-s",
        rtl.top.name,
        *write_sources(rtl, folder),
    ]
    if waves:
        (folder / "0dump.v").write_text(f"module \\0dump ; initial $dumpvars(0, {rtl.top.name}); endmodule\n")
        arguments += ["-s", "0dump", "0dump.v"]
    icarus.run(arguments, folder)
    cocotb = cocotb_tools.config.lib_entry("vpi", "icarus")
    return [icarus.path.with_name("vvp"), "-m", cocotb, "simulation", *["-fst"] * is_fst(waves)]


def _cocotb_env(rtl: Rtl, simulator: Simulator) -> dict[str, str]:
    libpython = find_libpython.find_libpython()
    if not libpython:
        raise ToolError("cocotb needs Python's shared library; install libpython3, or use a Python built with it")
    libraries = [str(cocotb_tools.config.libs_dir), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return {
        "GPI_USERS": f"{libpython};{cocotb_tools.config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "COCOTB_TOPLEVEL": rtl.top.name,
        "COCOTB_TRUST_INERTIAL_WRITES": str(int(simulator == "verilator")),
        "COCOTB_REWRITE_ASSERTION_FILES": "none",  # rewriting them would slow every import
        "TOPLEVEL_LANG": "verilog",
    }
