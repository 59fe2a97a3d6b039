"""How rows of the scratchpad become a unit's inputs."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...hw.core.instructions import ROW
from ...hw.formats.blocks import EXPONENT_BITS, ceil_div
from ...hw.formats.floats import FIXED_BITS, FLOAT_EXPONENT_MIN, FRACTION_POINT, FloatFormat
from ...hw.units.stages import Schedule
from ..common.block import flag, named, register, select, split
from ..common.scaling import largest, round_last_bit, shift
from ..common.stages import StagedBlock, Stages
from .numbers import EXPONENT, parts
from .ports import ELEMENT_BITS, ROW_LAYOUT

# Above a fraction stand the sign and the bit that is worth one.
_WHOLE_BITS = FIXED_BITS - FRACTION_POINT


class RoundingLane(StagedBlock):
    """An element as a mantissa of a block whose highest exponent is `top`, or as a fraction.

    The inputs come in `distance`, and the outputs are results of `round`.
    """

    x: Signal
    top: Signal
    mantissa: Signal
    fraction: Signal

    def __init__(self, schedule: Schedule, form: FloatFormat, bits: int, fraction_bits: int) -> None:
        self.form, self.bits, self.fraction_bits = form, bits, fraction_bits
        ports = {"x": In(form.width), "top": In(EXPONENT), "mantissa": Out(bits)}
        ports |= {"fraction": Out(fraction_bits)} if fraction_bits else {}
        super().__init__("rounding_lane", (form, bits, fraction_bits), schedule, ports)

    def build(self) -> Module:
        m, width = Module(), max(self.bits + 1, self.fraction_bits + _WHOLE_BITS)
        stages, (mantissa, exponent) = self.stages(m, "distance"), parts(self.form, self.x)
        stages.make(unaligned=mantissa, distance=self.top - exponent)
        stages.enter("shift")
        mantissa, distance = stages["unaligned"], stages["distance"]
        aligned = shift(m, "aligned", mantissa.shift_left(width - len(mantissa)), distance[:-1], width, most_left=0)
        stages.make(aligned=aligned, is_above=distance[-1])
        stages.enter("round")
        aligned = stages["aligned"]
        m.d.comb += self.mantissa.eq(round_last_bit(m, "rounded", aligned[-self.bits - 1 :].as_signed()))
        if self.fraction_bits:
            is_whole = named(m, "is_whole", stages["is_above"] | aligned[-_WHOLE_BITS])
            fraction = aligned[:-_WHOLE_BITS][-self.fraction_bits :] | is_whole.replicate(self.fraction_bits)
            m.d.comb += self.fraction.eq(Mux(aligned[-1], 0, fraction))
        return m


class RowRounder(StagedBlock):
    """Rounds one `part` of a `row` to `lanes` mantissas of `bits`, which share an `exponent`.

    The block's `top` is the row's highest exponent, or `earlier_top` if it `spans_rows` and that is higher. A row that
    `is_last` of a vector of `length` counts only as far as that. With `fraction_bits`, `as_fractions` gives
    `fractions` from 0 to 1 instead. The tops belong to the step `top`, other inputs to `land`, and outputs to `round`.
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

    def __init__(
        self,
        schedule: Schedule,
        form: FloatFormat,
        length: int,
        lanes: int,
        bits: int,
        fraction_bits: int = 0,
        *,
        spans_rows: bool = False,
    ) -> None:
        self.form, self.length, self.lanes, self.bits, self.fraction_bits = form, length, lanes, bits, fraction_bits
        self.spans_rows = spans_rows
        ports = {
            "row": In(ROW_LAYOUT),
            "part": In(range(ceil_div(ROW, lanes))),
            "is_last": In(1),
            "mantissas": Out(lanes * bits),
            "exponent": Out(signed(EXPONENT_BITS)),
        }
        ports |= {"earlier_top": In(EXPONENT), "top": Out(EXPONENT)} if spans_rows else {}
        ports |= {"as_fractions": In(1), "fractions": Out(lanes * fraction_bits)} if fraction_bits else {}
        super().__init__("row_rounder", (form, length, lanes, bits, fraction_bits, spans_rows), schedule, ports)

    def build(self) -> Module:
        m, form = Module(), self.form
        stages, rounds = self.stages(m), self.schedule.family("largest")
        stages["elements"] = Cat(each[: form.width] for each in split(self.row, ELEMENT_BITS))
        stages.enter(rounds[0])
        part, is_last = (stages.carry(name, getattr(self, name), "land", rounds[0]) for name in ("part", "is_last"))
        stages["chosen"] = select(split(stages["elements"], self.lanes * form.width), part)
        exponents = [parts(form, each)[1] for each in split(stages["elements"], form.width)][: self.length]
        for at in range((self.length - 1) % ROW + 1, len(exponents)):
            exponents[at] = Mux(is_last, FLOAT_EXPONENT_MIN, exponents[at])
        top = stages.largest("row_top", exponents, rounds)

        stages.enter("top")
        if self.spans_rows:
            top = largest(m, "top", [top, self.earlier_top])
            m.d.comb += self.top.eq(top)
        stages["top"] = top
        stages.enter("distance")
        stages["exponent"] = named(m, "block_exponent", stages["top"] + (form.bits - self.bits), self.exponent.shape())
        top = stages["top"]
        if self.fraction_bits:
            as_fractions = stages.carry("as_fractions", self.as_fractions, "land", "distance")
            top = named(m, "lanes_top", Mux(as_fractions, form.headroom - FRACTION_POINT, top), EXPONENT)
        lanes = [
            stages.place(f"lane{at}", RoundingLane(self.schedule, form, self.bits, self.fraction_bits), x=x, top=top)
            for at, x in enumerate(split(stages["chosen"], form.width))
        ]
        m.d.comb += [
            self.mantissas.eq(Cat(lane.mantissa for lane in lanes)),
            self.exponent.eq(stages.at("round", "exponent")),
        ]
        if self.fraction_bits:
            m.d.comb += self.fractions.eq(Cat(lane.fraction for lane in lanes))
        return m


def follow_reads(m: Module, schedule: Schedule, read: Value, tags: data.View, may_read: Value | int = 1) -> Stages:
    """The stages of a `RowRounder` whose rows land a cycle after `read`, with the fields of each read's `tags`.

    A row that is on its way cannot wait, so the stages move in the cycles after those that `may_read`. They have an
    enable for the last stage too, which says that it gives a result.
    """
    advance = flag(m, "advance", may_read, 1) if isinstance(may_read, Value) else Const(may_read)
    holds: Value = flag(m, "landed", read, 1)
    enables = [holds]
    for cut in schedule.cuts:
        holds = flag(m, f"valid_after_{cut}", holds, advance)
        enables.append(named(m, f"moves_after_{cut}", holds & advance))
    stages = Stages(m, schedule, enables)
    stages.make(**{name: register(m, f"landed_{name}", tags[name], read) for name, _ in tags.shape()})
    return stages
