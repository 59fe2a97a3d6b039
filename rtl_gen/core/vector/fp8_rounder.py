"""Rounds activations to the values that MXFP8 has, for an array that takes integers."""

from amaranth import Cat, Module, Mux, Signal, Value, unsigned
from amaranth.lib.wiring import In, Out

from ....hw.formats.blocks import EXPONENT_BITS
from ....hw.formats.mx import FP8, FP8_SIGNIFICANT_BITS, MX_BLOCK
from ....hw.units.stages import Schedule
from ...common.block import named, split
from ...common.stages import StagedBlock


class Fp8Rounder(StagedBlock):
    """One block of 32, with the scale that the round-up rule gives and ties to even, from the step `size` to `sign`.

    If a mantissa rounds up past its range, all are halved, which loses nothing.
    """

    mantissas: Signal
    exponent: Signal
    rounded: Signal
    new_exponent: Signal

    def __init__(self, bits: int, schedule: Schedule) -> None:
        self.bits = bits
        ports = {"mantissas": In(MX_BLOCK * bits), "exponent": In(EXPONENT_BITS)}
        ports |= {"rounded": Out(MX_BLOCK * bits), "new_exponent": Out(EXPONENT_BITS)}
        super().__init__("fp8_rounder", bits, schedule, ports)

    def build(self) -> Module:
        m = Module()
        stages = self.stages(m, "size")
        stages.make(mantissas=self.mantissas, exponent=self.exponent)
        for step, function in {"size": _fp8_sizes, "span": _fp8_span, "keep": _fp8_kept, "sign": _fp8_signed}.items():
            stages.run(step, function, bits=self.bits)
        m.d.comb += [self.rounded.eq(stages["rounded"]), self.new_exponent.eq(stages["new_exponent"])]
        return m


def _from_leading_one(m: Module, name: str, value: Value) -> Signal:
    """Ones from the highest one down."""
    for order in range((len(value) - 1).bit_length()):
        value = named(m, f"{name}{order}", value | value.shift_right(1 << order))
    return named(m, name, value)


def _fp8_sizes(m: Module, mantissas: Value, bits: int) -> dict[str, Value]:
    """A block's signs and magnitudes, and the bits that any magnitude has."""
    values = split(mantissas, bits, is_signed=True)
    sizes = [named(m, f"size{at}", Mux(x[-1], -x, x), unsigned(bits)) for at, x in enumerate(values)]
    any_bits = Cat(Cat(size[bit] for size in sizes).any() for bit in range(bits))
    return {"signs": Cat(x[-1] for x in values), "sizes": Cat(sizes), "any_bits": any_bits}


def _fp8_span(m: Module, sizes: Value, any_bits: Value, bits: int) -> dict[str, Value]:
    """The bits that lie below the least subnormal, at the block's scale."""
    span, places = _from_leading_one(m, "span", any_bits), FP8.integer_bits - 1
    # The largest element, 448, is three ones in a row.
    limit = named(m, "limit", span ^ span.shift_right(FP8_SIGNIFICANT_BITS - 1))
    passes_limit = Cat(size > limit for size in split(sizes, bits)).any()
    return {"subnormal": Mux(passes_limit, span.shift_right(places - 1), span.shift_right(places))}


def _fp8_kept(m: Module, sizes: Value, subnormal: Value, bits: int) -> dict[str, Value]:
    """The magnitudes, rounded to their significant bits."""
    kept = []
    for at, size in enumerate(split(sizes, bits)):
        own = _from_leading_one(m, f"span{at}_", size).shift_right(FP8_SIGNIFICANT_BITS)
        dropped = named(m, f"dropped{at}", own | subnormal, size.shape())
        is_odd = (size & dropped.shift_left(1) & ~dropped).any()
        kept.append(named(m, f"kept{at}", (size + dropped.shift_right(1) + is_odd) & ~dropped, size.shape()))
    return {"kept": Cat(kept)}


def _fp8_signed(m: Module, kept: Value, signs: Value, exponent: Value, bits: int) -> dict[str, Value]:
    """The block with its signs, halved if it must be."""
    halves = named(m, "halves", Cat(size[-1] for size in split(kept, bits)).any())
    sizes = (named(m, f"result{at}", Mux(halves, x.shift_right(1), x)) for at, x in enumerate(split(kept, bits)))
    rounded = Cat(Mux(signs[at], -size, size)[:bits] for at, size in enumerate(sizes))
    return {"rounded": rounded, "new_exponent": (exponent + halves)[:EXPONENT_BITS]}
