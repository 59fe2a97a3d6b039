"""Nested loops over a command that is read in place. They rest at zero, so a command needs no cycle to start."""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ...hw.formats.blocks import ceil_log2
from ..common.block import named


@dataclass(frozen=True)
class Loop:
    """Turn number `index` has room for `size` items, and holds so many `items` after those that are `done`.

    The loop `ends` with the step of its last turn.
    """

    size: int
    index: Value
    done: Value
    items: Value
    is_last: Signal
    ends: Signal

    def live(self, unit: int) -> Value:
        """How many runs of `unit` items this turn reaches into."""
        if self.size <= unit:
            return Const(1)
        return (self.items + (unit - 1))[ceil_log2(unit) :]


def loop(m: Module, name: str, count: Value, step: Value, size: int = 1) -> Loop:
    """Goes through `count` items, `size` at each `step`. That is a power of two. A loop of no items takes one turn."""
    order = ceil_log2(size)
    index = Signal(max(0, len(count) - order), name=f"{name}_index")
    done = Cat(Const(0, order), index)
    following = named(m, f"{name}_following", index + 1)
    is_last = named(m, f"{name}_last", count <= following.shift_left(order))
    # At most `size` are left for the last turn, so the difference needs only its low bits.
    items = Mux(is_last, (count ^ done)[: order + 1], size)
    with m.If(step):
        m.d.sync += index.eq(Mux(is_last, 0, following))
    return Loop(size, index, done, items, is_last, named(m, f"{name}_end", step & is_last))


def stride(m: Module, name: str, bits: int, distance: Value | int, step: Value, ends: Value) -> Signal:
    """An offset that grows by `distance` at each `step`, and goes back to zero when its loop `ends`."""
    offset = Signal(bits, name=name)
    with m.If(ends):
        m.d.sync += offset.eq(0)
    with m.Elif(step):
        m.d.sync += offset.eq(offset + distance)
    return offset
