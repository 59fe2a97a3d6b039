"""Runs for the cocotb bench of a chip."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ...hw.core.chip import DONE_RESPONSE
from ...hw.core.registers import Status
from ...models.exact.core.sequencer import Issued
from .memory import MEMORY_TIMINGS, MemoryTiming


@dataclass(frozen=True, kw_only=True)
class Run:
    """Memory before and after, the answer, and the finished `positions`. Only `rewritten` bytes may differ on the way.

    The memory starts at address 0, unless its bytes fill the ranges of a `layout` in turn. A chip has hung if it asks
    nothing of memory for `patience` cycles, or runs for `most_cycles`. `describe` says what lies at an address.
    `issued` has each instruction that the exact model carried out. With `reset_after`, a reset cuts the run off then.
    On AXI, a `fault` is the bit of the status register that the bench is to provoke in mid-run.
    """

    image: bytes
    expected: bytes
    answer: int = DONE_RESPONSE
    positions: int = 0
    status_address: int
    patience: int
    most_cycles: int
    layout: tuple[range, ...] = ()
    issued: Sequence[Issued] = field(default=(), compare=False, repr=False)
    reset_after: int | None = None
    rewritten: range = range(0)
    describe: Callable[[int], str] = field(default="the byte at {}".format, compare=False)
    fault: Status | None = None

    @property
    def is_whole(self) -> bool:
        return not (self.reset_after or self.fault)

    @property
    def status(self) -> int:
        """The status word, or else the answer with which the chip refused to write one."""
        word = self.expected[self.status_address : self.status_address + 4]
        return int.from_bytes(word, "little") if self.answer == DONE_RESPONSE else self.answer


@dataclass(frozen=True)
class ChipCase:
    """Runs with no reset between them. If `interrupted`, a reset first cuts one off after its first write.

    An `eager` host offers the next start command while the chip still runs. An answer waits for at least
    `listens_after` cycles.
    """

    name: str
    runs: tuple[Run, ...] = ()
    timing: MemoryTiming = MEMORY_TIMINGS["timed"]
    interrupted: bool = False
    eager: bool = False
    listens_after: int = 0
