"""How rows of the scratchpad become a unit's inputs."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...hw.core.instructions import ROW
from ...hw.formats.blocks import EXPONENT_BITS, ceil_div
from ...hw.formats.floats import FIXED_BITS, FLOAT_EXPONENT_MIN, FRACTION_POINT, FloatFormat
from ..common.block import Block, named, place, select, split
from ..common.scaling import largest, round_last_bit, shift
from .numbers import EXPONENT, parts
from .ports import ELEMENT_BITS, ROW_LAYOUT

# Above a fraction stand the sign and the bit that is worth one.
_WHOLE_BITS = FIXED_BITS - FRACTION_POINT


class RoundingLane(Block):
    """An element as a mantissa of a block whose highest exponent is `top`, or as a fraction. Combinational."""

    x: Signal
    top: Signal
    mantissa: Signal
    fraction: Signal

    def __init__(self, form: FloatFormat, bits: int, fraction_bits: int) -> None:
        self.form, self.bits, self.fraction_bits = form, bits, fraction_bits
        ports = {"x": In(form.width), "top": In(EXPONENT), "mantissa": Out(bits)}
        ports |= {"fraction": Out(fraction_bits)} if fraction_bits else {}
        super().__init__("rounding_lane", (form, bits, fraction_bits), ports)

    def build(self) -> Module:
        m, width = Module(), max(self.bits + 1, self.fraction_bits + _WHOLE_BITS)
        mantissa, exponent = parts(self.form, self.x)
        distance = named(m, "distance", self.top - exponent)
        aligned = shift(m, "aligned", mantissa.shift_left(width - len(mantissa)), distance[:-1], width, most_left=0)
        m.d.comb += self.mantissa.eq(round_last_bit(m, "rounded", aligned[-self.bits - 1 :].as_signed()))
        if self.fraction_bits:
            is_whole = named(m, "is_whole", distance[-1] | aligned[-_WHOLE_BITS])
            fraction = aligned[:-_WHOLE_BITS][-self.fraction_bits :] | is_whole.replicate(self.fraction_bits)
            m.d.comb += self.fraction.eq(Mux(mantissa[-1], 0, fraction))
        return m


class RowRounder(Block):
    """Rounds one `part` of a `row` to `lanes` mantissas of `bits`, which share an `exponent`. Combinational.

    The block's `top` is the highest exponent of the row and `earlier_top`. A row that `is_last` of a vector of `length`
    counts only as far as that. With `fraction_bits`, `as_fractions` gives `fractions` from 0 to 1 instead.
    """

    row: data.View
    part: Signal
    is_last: Signal
    earlier_top: Signal
    as_fractions: Signal
    top: Signal
    mantissas: Signal
    exponent: Signal
    fractions: Signal

    def __init__(self, form: FloatFormat, length: int, lanes: int, bits: int, fraction_bits: int = 0) -> None:
        self.form, self.length, self.lanes, self.bits, self.fraction_bits = form, length, lanes, bits, fraction_bits
        ports = {
            "row": In(ROW_LAYOUT),
            "part": In(range(ceil_div(ROW, lanes))),
            "is_last": In(1),
            "earlier_top": In(EXPONENT),
            "top": Out(EXPONENT),
            "mantissas": Out(lanes * bits),
            "exponent": Out(signed(EXPONENT_BITS)),
        }
        ports |= {"as_fractions": In(1), "fractions": Out(lanes * fraction_bits)} if fraction_bits else {}
        super().__init__("row_rounder", (form, length, lanes, bits, fraction_bits), ports)

    def build(self) -> Module:
        m, form = Module(), self.form
        elements = [each[: form.width] for each in split(self.row, ELEMENT_BITS)]
        exponents = [parts(form, each)[1] for each in elements]
        always_live = (self.length - 1) % ROW + 1
        tops = [largest(m, "live_top", exponents[:always_live]), self.earlier_top]
        if self.length > ROW and always_live < ROW:
            tops.append(Mux(self.is_last, FLOAT_EXPONENT_MIN, largest(m, "tail_top", exponents[always_live:])))
        m.d.comb += [self.top.eq(largest(m, "top", tops)), self.exponent.eq(self.top + (form.bits - self.bits))]

        top = Mux(self.as_fractions, form.headroom - FRACTION_POINT, self.top) if self.fraction_bits else self.top
        top = named(m, "lanes_top", top, EXPONENT)
        width = self.lanes * form.width
        chosen = named(m, "chosen", select(split(Cat(elements), width), self.part))
        lanes = [
            place(m, f"lane{at}", RoundingLane(form, self.bits, self.fraction_bits), x=x, top=top)
            for at, x in enumerate(split(chosen, form.width))
        ]
        m.d.comb += self.mantissas.eq(Cat(lane.mantissa for lane in lanes))
        if self.fraction_bits:
            m.d.comb += self.fractions.eq(Cat(lane.fraction for lane in lanes))
        return m
