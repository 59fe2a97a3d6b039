"""Watches the control inside a chip while its bench runs, under Verilator, and checks the timing of every command."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...hw.core.build import Build
from ...hw.rtl import Rtl
from ...hw.streams import Bus
from ..case import BenchError, CaseResult
from ..core.interlocks import Trace, Traced, check_timing, traced_signals
from ..probes import read_flags, with_flags
from .cases import ChipCase, Run
from .hierarchy import engines_path
from .memory import RESET_CYCLES

_RECORD = "control"


class ControlMonitor:
    """Run `watched` Verilog in a folder, and then `check` that."""

    def __init__(self, build: Build, bus: Bus) -> None:
        self._build, engines = build, ".".join(engines_path(bus))
        self._signals = traced_signals(build)
        self._flags = {"runs": f"~{engines}.rst"} | {str(each): f"{engines}.control.{each}" for each in self._signals}

    def watched(self, rtl: Rtl) -> Rtl:
        return with_flags(rtl, self._flags, _RECORD)

    def check(self, folder: Path, cases: Sequence[ChipCase], results: Sequence[CaseResult]) -> list[CaseResult]:
        """The results, with the first fault of timing as a failure. After any failure, runs cannot be told apart."""
        traces, checked = self._traces(folder), list(results)
        for at, (case, result) in enumerate(zip(cases, results, strict=False)):
            if not result.passed:
                break
            try:
                for run in case.runs[: case.interrupted]:
                    self._check_run(run, next(traces, None), is_whole=False)
                for run in case.runs:
                    self._check_run(run, next(traces, None), is_whole=run.is_whole)
            except BenchError as error:
                checked[at] = replace(result, passed=False, failure=str(error))
                break
        return checked

    def _check_run(self, run: Run, trace: Trace | None, *, is_whole: bool) -> None:
        if not run.issued:
            return
        # A trace that stops early agrees with any program.
        if trace is None or (is_whole and not trace[Traced("ends")].any()):
            raise BenchError("the monitor did not see the program end")
        check_timing(self._build, run.issued, trace)

    def _traces(self, folder: Path) -> Iterator[Trace]:
        """One for each run. Until the first reset has acted, the chip may seem to be in one."""
        flags = {name: cycles[RESET_CYCLES - 1 :] for name, cycles in read_flags(folder, self._flags, _RECORD).items()}
        edges = np.flatnonzero(np.diff(flags["runs"], prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            yield {each: flags[str(each)][start:stop] for each in self._signals}
