"""Runs a design's bench on planted faults."""

from collections.abc import Callable, Sequence
from typing import Any

from ..hw.rtl import Rtl
from ..inputs.errors import ToolError
from ..toolchain.cache import scratch_folder
from .case import CaseResult
from .mutation import SELECTOR_FILE, Fault, with_selector

# It takes the Verilog, and the `cases` and the working `folder` by name.
Bench = Callable[..., list[CaseResult]]


class FaultTrial:
    """One Verilator build with all the faults. A bench that crashes raises an error, and never counts as a catch.

    Most faults fail the first of the `groups` of cases, and then the others need not run.
    """

    def __init__(self, rtl: Rtl, bench: Bench, groups: Sequence[Sequence[Any]], faults: Sequence[Fault]) -> None:
        self._bench, self._groups, self._faults = bench, groups, faults
        self._planted = with_selector(rtl, faults)
        if failure := self._first_failure(0):
            raise ToolError(f"{rtl.top.name} fails {failure.name} with no fault turned on: {failure.failure}")

    def catches(self, fault: Fault) -> bool:
        return self._first_failure(self._faults.index(fault) + 1) is not None

    def _first_failure(self, number: int) -> CaseResult | None:
        for cases in filter(None, self._groups):
            with scratch_folder() as folder:
                (folder / SELECTOR_FILE).write_text(f"{number:x}\n")
                results = self._bench(self._planted, cases=cases, folder=folder)
            if failure := next((result for result in results if not result.passed), None):
                return failure
        return None
