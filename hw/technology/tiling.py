"""A user's macro sizes, and how a memory is cut up to lie on them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...inputs.errors import InputError
from ...inputs.messages import show
from ..formats.blocks import ceil_div

DEFAULT_FLIP_FLOPS_BELOW, MOST_FLIP_FLOP_BITS = 1024, 1 << 20
MOST_SIZES, MOST_DEPTH, MOST_WIDTH, MOST_MACROS_IN_A_MEMORY = 256, 1 << 24, 4096, 16384
_SIZE = re.compile(r"([0-9]{1,9})[x×]([0-9]{1,9})(:1r1w|:1rw)?(:bytes)?")


class MacroSize(NamedTuple):
    """With two `ports`, one reads and the other writes. With `has_strobes`, a write can leave any byte as it is."""

    depth: int
    width: int
    ports: int = 2
    has_strobes: bool = False

    def __str__(self) -> str:
        return f"{self.depth}x{self.width}{':1rw' * (self.ports == 1)}{':bytes' * self.has_strobes}"


class Strip(NamedTuple):
    """A strip holds `bits` of every word, from bit `low` on, in as many macros of one size as the depth takes."""

    size: MacroSize
    low: int
    bits: int


@dataclass(frozen=True)
class MacroSet:
    """The macros that a design may use. A memory of fewer than `flip_flops_below` bits is built of flip-flops."""

    sizes: tuple[MacroSize, ...]
    flip_flops_below: int = DEFAULT_FLIP_FLOPS_BELOW

    def strips(self, memory: MacroSize) -> list[Strip]:
        """Returns the strips with the fewest bits, and then the fewest macros.

        A two-port bit counts double, as its area does.
        """
        if not (usable := [size for size in self.sizes if size.ports >= memory.ports]):
            raise InputError(
                f"the {memory} memory reads and writes in one cycle, and all the macros have one port; "
                "add a size without :1rw, or try memories.ports=1"
            )
        unit = 8 if memory.has_strobes else 1
        # For each number of units of the width, from none up: the best cost, and the size of its last strip.
        best: list[tuple[tuple[int, int], MacroSize]] = [((0, 0), memory)]
        for units in range(1, memory.width // unit + 1):
            choices = []
            for size in usable:
                (bits, macros), _ = best[max(0, units - _held_bits(size, memory) // unit)]
                rows = ceil_div(memory.depth, size.depth)
                choices.append(((bits + rows * size.depth * size.width * size.ports, macros + rows), size))
            best.append(min(choices))
        if (count := best[-1][0][1]) > MOST_MACROS_IN_A_MEMORY:
            raise InputError(
                f"the {memory} memory takes {count:,} macros, over {MOST_MACROS_IN_A_MEMORY:,}; add a larger size"
            )
        strips, low = [], 0
        while low < memory.width:
            size = best[(memory.width - low) // unit][1]
            strips.append(Strip(size, low, min(_held_bits(size, memory), memory.width - low)))
            low += strips[-1].bits
        return strips


def _held_bits(size: MacroSize, memory: MacroSize) -> int:
    """Bytes that are written apart need a macro each, unless the macro has strobes too."""
    return 8 if memory.has_strobes and not size.has_strobes else size.width


def read_macro_set(sizes: str | Sequence[str] | None, flip_flops_below: int | None = None) -> MacroSet | None:
    """Reads texts such as `256x32, 1024x64:1rw:bytes`. It returns None if no size is given."""
    if not (texts := [sizes] if isinstance(sizes, str) else list(sizes or ())):
        if flip_flops_below is not None:
            raise InputError("a threshold for flip-flops is for tiled memories; add --macros, or leave it out")
        return None
    words = re.split(r"[\s,;]+", re.sub(r" ?([x×]) ?", r"\1", " ".join(map(str, texts)).lower().strip(" ,;\t\r\n")))
    if len(words) > MOST_SIZES:
        raise InputError(f"{len(words):,} macro sizes are more than {MOST_SIZES}; give fewer")
    below = DEFAULT_FLIP_FLOPS_BELOW if flip_flops_below is None else flip_flops_below
    if not (isinstance(below, int) and 0 <= below <= MOST_FLIP_FLOP_BITS):
        raise InputError(f"flip-flops below {show(below)} bits is out of range; choose 0 to {MOST_FLIP_FLOP_BITS:,}")
    return MacroSet(tuple(sorted(set(map(_read_size, words)))), below)


def _read_size(word: str) -> MacroSize:
    if not (found := _SIZE.fullmatch(word)):
        raise InputError(
            f"{show(word)!r} is not a macro size; write words x bits in plain digits, such as 1024x32, "
            "and then :1rw for a single port and :bytes for write strobes"
        )
    size = MacroSize(int(found[1]), int(found[2]), 1 if found[3] == ":1rw" else 2, bool(found[4]))
    if not (2 <= size.depth <= MOST_DEPTH and 8 <= size.width <= MOST_WIDTH) or (size.has_strobes and size.width % 8):
        raise InputError(
            f"the macro size {size} is out of range; give 2 to {MOST_DEPTH:,} words of 8 to {MOST_WIDTH:,} bits, "
            "in whole bytes if it has strobes"
        )
    return size
