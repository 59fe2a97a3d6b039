"""Checks a design's Verilog against its exact model, under cocotb."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pyverilator import PyVerilator

from ..hw.chip import ChipParams
from ..hw.designs import DesignSource, load_design
from ..hw.errors import InputError, ToolError
from ..hw.params import UnitParams, show
from ..hw.technology import DEFAULT_CLOCK_MHZ
from ..models.mapping.compiler import compile_chip
from ..sim.case import CaseResult
from ..sim.cases import cases_for
from ..sim.chip.cases import chip_cases
from ..sim.chip.runner import run_chip_cases
from ..sim.interactive import build_for_pyverilator
from ..sim.runner import SIMULATORS, Simulator, run_cases
from ..toolchain.progress import Progress, quiet
from .checks import check_choice, check_clock, check_seed, output_file
from .generation import build_rtl, chip_rtl
from .model_files import open_layout
from .workloads import check_size


@dataclass(frozen=True)
class VerifyResult:
    """`tests` counts the cases, and `cycles` adds up their simulated lengths."""

    design: UnitParams
    simulator: Simulator
    seed: int
    passed: bool
    tests: int
    cycles: int
    cases: tuple[CaseResult, ...]
    waves: Path | None

    @classmethod
    def of(
        cls,
        design: UnitParams,
        simulator: Simulator,
        seed: int,
        cases: Sequence[CaseResult],
        waves: Path | None = None,
    ) -> "VerifyResult":
        passed, cycles = all(case.passed for case in cases), sum(case.cycles for case in cases)
        return cls(design, simulator, seed, passed, len(cases), cycles, tuple(cases), waves)


def verify(
    design: DesignSource,
    *,
    simulator: Simulator = "verilator",
    seed: int = 0,
    only: str = "",
    waves: str | os.PathLike[str] | None = None,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    progress: Progress = quiet,
) -> VerifyResult:
    """Runs the cases whose names contain `only`, and writes a VCD trace to `waves` if that is given.

    A seed gives a case the same data and stalls, whichever other cases run.
    """
    params = load_design(design)
    check_choice("simulator", simulator, SIMULATORS)
    seed = check_seed(seed)
    if waves is True:
        raise InputError('waves is the trace\'s path; give one, such as waves="trace.vcd"')
    check_clock(clock_mhz)
    trace = output_file(Path(waves), design) if waves else None
    progress(f"working out the expected results of {params.kind}")
    layout = open_layout(params) if isinstance(params, ChipParams) else None
    if layout and layout.tiled:
        check_size(layout.network)
    compiled = compile_chip(layout) if layout else None
    known: list[Any] = chip_cases(compiled, seed) if compiled else cases_for(params, seed)
    cases = [case for case in known if only in case.name]
    if not cases:
        names = ", ".join(case.name for case in known)
        raise ToolError(f"no test matches {show(only)!r}, so nothing was checked; choose from {names}")
    rtl = chip_rtl(compiled, progress=progress) if compiled else build_rtl(params, progress=progress)
    bench = partial(run_chip_cases, rtl, compiled.machine) if compiled else partial(run_cases, rtl, params.streams)
    results = bench(cases, simulator=simulator, seed=seed, clock_mhz=clock_mhz, waves=trace, progress=progress)
    return VerifyResult.of(params, simulator, seed, results, trace)


def open_model(design: DesignSource, *, progress: Progress = quiet) -> PyVerilator:
    """The design's Verilog as a pyverilator object: ports are `model.io.NAME`, and `model.clock.tick()` is a cycle.

    To open what `generate` wrote, give the design file in its folder.
    """
    rtl = build_rtl(load_design(design), progress=progress)
    verilator = SIMULATORS["verilator"].get(progress)
    progress(f"building {rtl.top.name} for pyverilator")
    return PyVerilator(str(build_for_pyverilator(verilator, rtl)))
