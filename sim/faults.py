"""Runs a unit's bench on planted faults."""

from collections.abc import Sequence

from ..hw.rtl import Rtl
from ..hw.streams import Stream
from ..inputs.errors import ToolError
from ..toolchain.cache import scratch_folder
from .case import Case, CaseResult
from .mutation import SELECTOR_FILE, Fault, with_selector
from .runner import run_cases

# Most faults fail one of the first cases, and then the others need not run.
FIRST_CASES = 2


class FaultTrial:
    """One Verilator build with all the faults. A bench that crashes raises an error, and never counts as a catch."""

    def __init__(
        self, rtl: Rtl, streams: Sequence[Stream], cases: Sequence[Case], faults: Sequence[Fault], seed: int
    ) -> None:
        self._streams, self._cases, self._faults, self._seed = streams, cases, faults, seed
        self._planted = with_selector(rtl, faults)
        if failure := self._first_failure(0):
            raise ToolError(f"{rtl.top.name} fails {failure.name} with no fault turned on: {failure.failure}")

    def catches(self, fault: Fault) -> bool:
        return self._first_failure(self._faults.index(fault) + 1) is not None

    def _first_failure(self, number: int) -> CaseResult | None:
        for cases in filter(None, (self._cases[:FIRST_CASES], self._cases[FIRST_CASES:])):
            with scratch_folder() as folder:
                (folder / SELECTOR_FILE).write_text(f"{number:x}\n")
                results = run_cases(self._planted, self._streams, cases, seed=self._seed, folder=folder)
            if failure := next((result for result in results if not result.passed), None):
                return failure
        return None
