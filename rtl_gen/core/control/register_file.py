"""The sequencer's registers."""

from collections.abc import Iterable
from functools import reduce
from operator import or_

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ...common.block import Block
from ...common.records import record


class RegisterFile(Block):
    """Gives the `values` of the four registers with these `numbers` at once, and writes one for the next cycle.

    Each of x, y, z and w can read only those that are `nameable` for it. Any other reads as zero.
    """

    numbers: data.View
    values: data.View
    writes: Signal
    written: Signal
    result: Signal

    def __init__(self, widths: FieldWidths, nameable: tuple[tuple[int, ...], ...]) -> None:
        self.nameable = nameable
        ports = {
            "numbers": In(record(**dict.fromkeys("xyzw", widths.register))),
            "values": Out(record(**dict.fromkeys("xyz", widths.wide), w=widths.count)),
            "writes": In(1),
            "written": In(widths.register),
            "result": In(widths.wide),
        }
        super().__init__("register_file", (widths, nameable), ports)

    def build(self) -> Module:
        m = Module()
        registers = {at: Signal(len(self.result), name=f"r{at}") for at in sorted(set().union(*self.nameable))}
        for at, each in registers.items():
            with m.If(self.writes & (self.written == at)):
                m.d.sync += each.eq(self.result)
        for name, numbers in zip("xyzw", self.nameable, strict=True):
            m.d.comb += self.values[name].eq(chosen((self.numbers[name] == at, registers[at]) for at in numbers))
        return m


def chosen(options: Iterable[tuple[Value, Value]]) -> Value:
    """The one value whose condition holds, or else zero."""
    gated = [Mux(condition, value, 0) for condition, value in options]
    return reduce(or_, gated) if gated else Const(0)
