"""The vector engine's second stage."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from ...hw.core.isa import FUNCTIONS, REDUCTIONS, Finish
from ...hw.core.machine import Machine
from ...hw.formats.blocks import ceil_div
from ...hw.formats.floats import FloatFormat
from ..common.block import Block, is_any, named, place, split
from ..common.scaling import largest
from .beats import result_control, sent_layout
from .lanes import FixedLane, FunctionLane
from .numbers import EXPONENT, constant, elements, parts
from .reducer import Reducer

# The search for a row's highest exponent begins in the first stage, among this many lanes, which evens the two out.
EXPONENT_GROUP = 8


def highest_exponents(m: Module, form: FloatFormat, row: list[Signal]) -> Value:
    groups = (row[first : first + EXPONENT_GROUP] for first in range(0, len(row), EXPONENT_GROUP))
    return Cat(largest(m, f"exponent{at}", [parts(form, x)[1] for x in group]) for at, group in enumerate(groups))


def live_lanes(m: Module, name: str, count: Value, lanes: int) -> Signal:
    return named(m, name, ~(Const(-1, lanes) << count)[:lanes])


class Finisher(Block):
    """Turns a row into integers, and applies a function to it or reduces it.

    A reduction's total is put into the row that was `written` last, so that the repeats fill a row lane by lane.
    A row per cycle, whose results show in the same cycle.
    """

    enable: Signal
    control: Any
    row: Signal
    exponents: Signal
    written: Signal
    fixed: Signal
    top: Signal
    index: Signal
    finished: Signal

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        ports = {
            "enable": In(1),
            "control": In(result_control(machine)),
            "row": In(machine.row_bits),
            "exponents": In(ceil_div(machine.lanes, EXPONENT_GROUP) * EXPONENT.width),
            "written": In(machine.row_bits),
            "fixed": Out(sent_layout(machine).members["fixed"]),
            "top": Out(EXPONENT),
            "index": Out(machine.index_bits),
            "finished": Out(machine.row_bits),
        }
        super().__init__("vector_finisher", machine, ports)

    def build(self) -> Module:
        m, machine, form, control = Module(), self.machine, self.machine.floats, self.control
        row, live = elements(form, self.row), live_lanes(m, "live", control.live, machine.lanes)
        sums, exp2, root = (
            named(m, f"is_{finish.name.lower()}", control.finish == finish)
            for finish in (Finish.SUM, Finish.EXP2, Finish.RSQRT)
        )
        reducer = place(m, "reducer", Reducer(machine), enable=self.enable, sums=sums, row=control.row, live=live)
        highest = largest(
            m, "highest", [*split(self.exponents, EXPONENT.width, is_signed=True), reducer.earlier_exponent]
        )
        m.d.comb += self.top.eq(Mux(control.point.any(), form.headroom - control.point, highest))

        fixed = [place(m, f"fixed{at}", FixedLane(form), x=x, top=self.top).fixed for at, x in enumerate(row)]
        functions = [
            place(m, f"function{at}", FunctionLane(form), x=x, fixed=fixed[at], exp2=exp2, root=root, live=live[at])
            for at, x in enumerate(row)
        ]
        earlier = named(m, "earlier", Mux(control.lane.any(), self.written, constant(form, 0).replicate(len(row))))
        gathered = Cat(Mux(control.lane == at, reducer.total, x) for at, x in enumerate(elements(form, earlier)))
        applied = Mux(is_any(control.finish, FUNCTIONS), Cat(lane.result for lane in functions), self.row)
        m.d.comb += [
            self.fixed.eq(Cat(fixed)),
            reducer.elements.eq(self.row),
            reducer.fixed.eq(self.fixed),
            reducer.top.eq(self.top),
            self.index.eq(reducer.index),
            self.finished.eq(Mux(is_any(control.finish, REDUCTIONS), gathered, applied)),
        ]
        return m
