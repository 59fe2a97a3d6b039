"""The array that one would write first, to compare the MAC array with."""

from amaranth import Cat, Module, Signal, signed
from amaranth.lib.wiring import In, Out

from kpugen.rtl_gen.common.block import Block, named, place, register, split

ACTIVATION_BITS, WEIGHT_BITS = 16, 4


class PlainColumn(Block):
    """`a * w` for each row, an adder tree and a register. No zero point, scale, accumulator or rounding."""

    activations: Signal
    weights: Signal
    total: Signal

    def __init__(self, rows: int) -> None:
        total = signed(ACTIVATION_BITS + WEIGHT_BITS + (rows - 1).bit_length())
        ports = {"activations": In(rows * ACTIVATION_BITS), "weights": In(rows * WEIGHT_BITS), "total": Out(total)}
        super().__init__("column", rows, ports)

    def build(self) -> Module:
        m = Module()
        activations = split(self.activations, ACTIVATION_BITS, is_signed=True)
        level = [a * w for a, w in zip(activations, split(self.weights, WEIGHT_BITS, is_signed=True), strict=True)]
        while len(level) > 1:
            level = [named(m, "partial", a + b) for a, b in zip(level[0::2], level[1::2], strict=True)]
        m.d.comb += self.total.eq(register(m, "kept", level[0], 1))
        return m


class PlainArray(Block):
    """Plain columns that share their activations."""

    activations: Signal
    weights: Signal
    totals: Signal

    def __init__(self, rows: int, cols: int) -> None:
        self.rows = rows
        total_bits = ACTIVATION_BITS + WEIGHT_BITS + (rows - 1).bit_length()
        ports = {"activations": In(rows * ACTIVATION_BITS), "weights": In(rows * cols * WEIGHT_BITS)}
        super().__init__("plain", (rows, cols), ports | {"totals": Out(cols * total_bits)})

    def build(self) -> Module:
        m = Module()
        columns = [
            place(m, f"column{index}", PlainColumn(self.rows), activations=self.activations, weights=weights)
            for index, weights in enumerate(split(self.weights, self.rows * WEIGHT_BITS))
        ]
        m.d.comb += self.totals.eq(Cat(column.total for column in columns))
        return m
