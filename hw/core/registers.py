"""The registers of a chip's AXI4-Lite control block, read by the generator, the C header, the benches and the docs."""

from dataclasses import dataclass
from enum import IntFlag, auto
from itertools import accumulate

REGISTER_BITS, REGISTER_ADDRESS_BITS, COUNTER_BITS = 32, 7, 48
# "KPU", and the version of this map.
IDENTITY = 0x4B505501


class Control(IntFlag):
    START = auto()
    ABORT = auto()


class Status(IntFlag):
    BUSY = auto()
    DONE = auto()
    READ_ERROR = auto()
    WRITE_ERROR = auto()
    ABORTED = auto()
    BAD_BASE = auto()


class Interrupt(IntFlag):
    END = auto()
    POSITION = auto()


@dataclass(frozen=True)
class Register:
    """A register of two `words` has its low half first."""

    access: str
    meaning: str
    words: int = 1
    flags: type[IntFlag] | None = None


COUNTERS = {
    "cycles": "cycles that the run has taken",
    "read_wait_cycles": "those in which the chip waited for read data",
    "read_beats": "beats that it read",
    "write_beats": "beats that it wrote",
    "positions": "positions whose logits and argmax have reached memory",
}
REGISTERS = {
    "identity": Register("read", f"0x{IDENTITY:X}"),
    "control": Register("write", "start is ignored while busy, and abort while not", flags=Control),
    "status": Register("read", "of the latest run; done means that it ended with no error and no abort", flags=Status),
    "interrupt_enable": Register("read, write", "each bit lets that of `interrupt` raise `irq`", flags=Interrupt),
    "interrupt": Register(
        "read, write 1 to clear",
        "a run has ended, in whatever way, or `positions` has risen while that was enabled; a start clears both",
        flags=Interrupt,
    ),
    "answer": Register("read", "the chip's answer, once it is done"),
    "base": Register(
        "read, write", "the image's bus address, a multiple of 4,096 that fits the port; fixed while busy", words=2
    ),
    **{name: Register("read", meaning, words=2) for name, meaning in COUNTERS.items()},
}
_SIZES = (register.words * REGISTER_BITS // 8 for register in REGISTERS.values())
OFFSETS = dict(zip(REGISTERS, accumulate(_SIZES, initial=0), strict=False))
