"""One column's dot product over one segment."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.arithmetic import ProductFormat
from ...hw.mac import MacParams
from ...hw.weights import CODE_BITS
from ..common.block import Block, named, split
from ..common.heap import BitHeap
from ..common.product import add_product
from .digits import LOW_DIGITS, DigitScheme
from .inputs import input_sum_bits


class SegmentDot(Block):
    """The exact sum of `(code - zero) * x`, or of FP4 weights doubled times `x`. Combinational.

    Digits pick the *negated* multiple, and the row is inverted. That is one and-or-invert cell per bit, and
    leaves each row one short, which a constant makes up.
    """

    multiples: Signal
    codes: Signal
    input_sum: Signal
    zero: Signal
    mxfp4: Signal
    dot: Signal

    def __init__(self, params: MacParams, rows: int) -> None:
        self.params, self.scheme = params, DigitScheme(params)
        ports = {"multiples": In(rows * self.scheme.multiples_bits), "codes": In(rows * CODE_BITS)}
        if params.has_int4:
            ports |= {"input_sum": In(signed(input_sum_bits(params, rows))), "zero": In(CODE_BITS)}
        if params.weights == "both":
            ports["mxfp4"] = In(1)
        super().__init__(f"dot{rows}", (params, rows), ports | {"dot": Out(signed(params.dot_bits))})

    def build(self) -> Module:
        m, params = Module(), self.params
        heap = BitHeap(m, "tree", params.dot_bits)
        multiples = split(self.multiples, self.scheme.multiples_bits)
        for row, code in enumerate(split(self.codes, CODE_BITS)):
            code = named(m, f"code{row}", Cat(code, self.mxfp4) if params.weights == "both" else code)
            self._add_row(m, heap, row, code, multiples[row])
        if params.has_int4:
            offset = self.scheme.int4_offset - self.zero
            offset = Mux(self.mxfp4, 0, offset) if params.has_mxfp4 else offset
            add_product(m, heap, "offset", ProductFormat(len(self.input_sum), CODE_BITS + 1), self.input_sum, offset)
        m.d.comb += self.dot.eq(heap.total())
        return m

    def _add_row(self, m: Module, heap: BitHeap, row: int, code: Value, packed: Value) -> None:
        scheme, times = self.scheme, {}
        for factor, shape in scheme.multiples.items():
            times[factor], packed = packed[: shape.width].as_signed(), packed[shape.width :]
        times[2] = times[1].shift_left(1)

        def decode(name: str, test: Callable[[int, int], bool]) -> Signal:
            truth = sum(test(high, low) << index for index, (high, low) in enumerate(scheme.codes))
            return named(m, f"{name}_{row}", (Const(truth, len(scheme.codes)) >> code)[0])

        def pick(choices: Sequence[tuple[Value, Value]]) -> Value:
            width = max(len(multiple) for _, multiple in choices)
            widened = ((chosen, Cat(x, x[-1].replicate(width - len(x)))) for chosen, x in choices)
            return reduce(or_, (x & chosen.replicate(width) for chosen, x in widened))

        low = [(decode(f"low{at}", lambda _, low, d=d: low == d), times[-d]) for at, d in enumerate(LOW_DIGITS)]
        heap.add((~pick(low)).as_signed())
        heap.constant += 1

        if scheme.high_has_sign:
            sizes = [(decode(f"high{d}", lambda high, _, d=d: abs(high) == d), times[d]) for d in scheme.high_digits]
            negative, picked = decode("negative", lambda high, _: high < 0), pick(sizes)
            heap.add((picked ^ negative.replicate(len(picked))).as_signed(), 2)
            heap.add(negative, 2)
        else:
            high = [(decode(f"high{at}", lambda high, _, d=d: high == d), times[-d]) for at, d in enumerate(LOW_DIGITS)]
            heap.add((~pick(high)).as_signed(), 2)
            heap.constant += 4
