"""One column's dot product over one segment."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.arithmetic import ProductFormat
from ...hw.formats.mx import FP4
from ...hw.formats.weights import CODE_BITS
from ...hw.units.mac import MacParams
from ...hw.units.mac_stages import SELECT_LEVELS, mac_schedule
from ..common.arithmetic import is_plain
from ..common.block import named, split
from ..common.heap import BitHeap
from ..common.product import add_product, plain_product
from ..common.stages import StagedBlock, Stages
from .digits import LOW_DIGITS, DigitScheme
from .inputs import input_sum_bits

_DigitTest = Callable[[int, int], bool]


class SegmentDot(StagedBlock):
    """The exact sum of `(code - zero) * x`, or of FP4 weights doubled times `x`.

    The weights come in `decode`, the multiples and their sum in `select`, and `dot` is the result of its step.
    In a heap, digits pick the *negated* multiple, and the row is inverted. That is one and-or-invert cell per bit, and
    leaves each row one short, which a constant makes up.
    """

    multiples: Signal
    codes: Signal
    input_sum: Signal
    zero: Signal
    mxfp4: Signal
    dot: Signal

    def __init__(self, params: MacParams, rows: int) -> None:
        self.params = params
        ports = {"multiples": In(rows * DigitScheme(params).multiples_bits), "codes": In(rows * CODE_BITS)}
        if params.has_int4:
            ports |= {"input_sum": In(signed(input_sum_bits(params, rows))), "zero": In(CODE_BITS)}
        if params.weights == "both":
            ports["mxfp4"] = In(1)
        ports["dot"] = Out(signed(params.dot_bits))
        super().__init__(f"dot{rows}", (params, rows), mac_schedule(params), ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages, heap = self.stages(m, "select"), BitHeap(m, "tree", params.dot_bits)
        mxfp4 = self.mxfp4 if params.weights == "both" else None
        self._add_rows(stages, heap, mxfp4)
        if self.schedule.for_speed:
            # The inputs' sum comes late, so its product joins the tree some levels down.
            heap.compress(SELECT_LEVELS)
        if params.has_int4:
            # This is what every weight of the segment has beyond its digits.
            offset = DigitScheme(params).int4_offset - self.zero
            offset = stages.carry("offset", offset if mxfp4 is None else Mux(mxfp4, 0, offset), "decode", "select")
            add_product(m, heap, "offset", ProductFormat(len(self.input_sum), CODE_BITS + 1), self.input_sum, offset)
        *early, last = self.schedule.family("tree")
        stages.enter(self.schedule.after("select"), heap)
        heap.place_constant()
        for step in early:
            heap.compress(1)
            stages.enter(self.schedule.after(step), heap)
        heap.to_two_words()
        stages.enter(self.schedule.after(last), heap)
        m.d.comb += self.dot.eq(stages.total(heap))
        return m

    def _add_rows(self, stages: Stages, heap: BitHeap, mxfp4: Value | None) -> None:
        """Puts each weight's two digits times its input on a heap."""
        m, scheme = stages.m, DigitScheme(self.params)
        packed = split(self.multiples, scheme.multiples_bits)

        def held(name: str, value: Value) -> Value:
            return stages.carry(name, named(m, name, value), "decode", "select")

        for row, code in enumerate(split(self.codes, CODE_BITS)):
            if is_plain():
                weight = held(f"weight{row}", _plain_weight(self.params, code, mxfp4))
                heap.add(plain_product(m, f"product{row}", packed[row].as_signed(), weight, heap.width))
                continue
            code = named(m, f"code{row}", code if mxfp4 is None else Cat(code, mxfp4))

            def decode(name: str, test: _DigitTest, row: int = row, code: Value = code) -> Value:
                truth = sum(test(high, low) << index for index, (high, low) in enumerate(scheme.codes))
                return held(f"{name}_{row}", (Const(truth, len(scheme.codes)) >> code)[0])

            _add_row(heap, scheme, decode, packed[row])


def _plain_weight(params: MacParams, code: Value, mxfp4: Value | None) -> Value:
    """An INT4 code as it is, or an FP4 weight doubled."""
    if not params.has_mxfp4:
        return code
    sizes = sum(size << CODE_BITS * at for at, size in enumerate(FP4.integers[:8].tolist()))
    size = (Const(sizes, 8 * CODE_BITS) >> code[:-1].shift_left(2))[:CODE_BITS]
    doubled = Mux(code[-1], -size, size)
    return doubled if mxfp4 is None else Mux(mxfp4, doubled, code)


def _add_row(heap: BitHeap, scheme: DigitScheme, decode: Callable[[str, _DigitTest], Value], packed: Value) -> None:
    times = {}
    for factor, shape in scheme.multiples.items():
        times[factor], packed = packed[: shape.width].as_signed(), packed[shape.width :]
    times[2] = times[1].shift_left(1)

    low = [(decode(f"low{at}", lambda _, low, d=d: low == d), times[-d]) for at, d in enumerate(LOW_DIGITS)]
    heap.add((~_pick(low)).as_signed())
    heap.constant += 1

    if scheme.high_has_sign:
        sizes = [(decode(f"high{d}", lambda high, _, d=d: abs(high) == d), times[d]) for d in scheme.high_digits]
        negative, picked = decode("negative", lambda high, _: high < 0), _pick(sizes)
        heap.add((picked ^ negative.replicate(len(picked))).as_signed(), 2)
        heap.add(negative, 2)
    else:
        high = [(decode(f"high{at}", lambda high, _, d=d: high == d), times[-d]) for at, d in enumerate(LOW_DIGITS)]
        heap.add((~_pick(high)).as_signed(), 2)
        heap.constant += 4


def _pick(choices: Sequence[tuple[Value, Value]]) -> Value:
    width = max(len(multiple) for _, multiple in choices)
    widened = ((chosen, Cat(x, x[-1].replicate(width - len(x)))) for chosen, x in choices)
    return reduce(or_, (x & chosen.replicate(width) for chosen, x in widened))
