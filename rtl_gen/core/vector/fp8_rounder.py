"""Rounds activations to the values that MXFP8 has, for an array that takes integers."""

from amaranth import Cat, Module, Mux, Signal, Value, unsigned
from amaranth.lib.wiring import In, Out

from ....hw.formats.blocks import EXPONENT_BITS
from ....hw.formats.mx import FP8, FP8_SIGNIFICANT_BITS, MX_BLOCK
from ...common.block import Block, named, split


def _from_leading_one(m: Module, name: str, value: Value) -> Signal:
    """Ones from the highest one down."""
    for order in range((len(value) - 1).bit_length()):
        value = named(m, f"{name}{order}", value | value.shift_right(1 << order))
    return named(m, name, value)


class Fp8Rounder(Block):
    """One block of 32, with the scale that the round-up rule gives and ties to even. Combinational.

    If a mantissa rounds up past its range, all are halved, which loses nothing.
    """

    mantissas: Signal
    exponent: Signal
    rounded: Signal
    new_exponent: Signal

    def __init__(self, bits: int) -> None:
        self.bits = bits
        ports = {"mantissas": In(MX_BLOCK * bits), "exponent": In(EXPONENT_BITS)}
        super().__init__(
            "fp8_rounder", bits, ports | {"rounded": Out(MX_BLOCK * bits), "new_exponent": Out(EXPONENT_BITS)}
        )

    def build(self) -> Module:
        m, values = Module(), split(self.mantissas, self.bits, is_signed=True)
        sizes = [named(m, f"size{at}", Mux(x[-1], -x, x), unsigned(self.bits)) for at, x in enumerate(values)]
        any_bits = Cat(Cat(size[bit] for size in sizes).any() for bit in range(self.bits))
        span = _from_leading_one(m, "span", named(m, "any_bits", any_bits))
        # The largest element, 448, is three ones in a row.
        limit = named(m, "limit", span ^ span.shift_right(FP8_SIGNIFICANT_BITS - 1))
        passes_limit = Cat(size > limit for size in sizes).any()
        places = FP8.integer_bits - 1
        subnormal = named(m, "subnormal", Mux(passes_limit, span.shift_right(places - 1), span.shift_right(places)))

        kept = []
        for at, size in enumerate(sizes):
            own = _from_leading_one(m, f"span{at}_", size).shift_right(FP8_SIGNIFICANT_BITS)
            dropped = named(m, f"dropped{at}", own | subnormal, size.shape())
            is_odd = (size & dropped.shift_left(1) & ~dropped).any()
            kept.append(named(m, f"kept{at}", (size + dropped.shift_right(1) + is_odd) & ~dropped, size.shape()))
        halves = named(m, "halves", Cat(size[-1] for size in kept).any())
        results = (named(m, f"result{at}", Mux(halves, size.shift_right(1), size)) for at, size in enumerate(kept))
        signed_results = (Mux(x[-1], -size, size)[: self.bits] for x, size in zip(values, results, strict=True))
        m.d.comb += [self.rounded.eq(Cat(signed_results)), self.new_exponent.eq(self.exponent + halves)]
        return m
