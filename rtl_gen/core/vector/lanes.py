"""The arithmetic on one element."""

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib.wiring import In, Out

from ....hw.formats.floats import EXP2_PIECE, FIXED_BITS, PRODUCT_GUARD_BITS, RECIPROCAL_PIECE, RSQRT_PIECE, FloatFormat
from ...common.block import Block, named, place
from ...common.product import multiply
from ...common.scaling import saturate, shift
from ...common.table import Interpolator
from ..numbers import EXPONENT, constant, in_range, normalize, parts, to_fixed


class MultiplyAdd(Block):
    """`a * b + c`, or less `c`, rounded once. Zero unless the lane is `live`. Combinational."""

    a: Signal
    b: Signal
    c: Signal
    subtract: Signal
    live: Signal
    result: Signal

    def __init__(self, form: FloatFormat) -> None:
        self.form = form
        ports = dict.fromkeys("abc", In(form.width)) | {"subtract": In(1), "live": In(1), "result": Out(form.width)}
        super().__init__("multiply_add", form, ports)

    def build(self) -> Module:
        m, form = Module(), self.form
        (a, a_exponent), (b, b_exponent), (c, c_exponent) = (parts(form, each) for each in (self.a, self.b, self.c))
        product = multiply(m, "product", form.product, a, b)
        addend = named(m, "addend", Mux(self.subtract, -c, c).shift_left(PRODUCT_GUARD_BITS))
        product_exponent = named(m, "product_exponent", a_exponent + b_exponent + form.product.drop)
        addend_exponent = named(m, "addend_exponent", c_exponent - PRODUCT_GUARD_BITS)

        lead = named(m, "lead", product_exponent - addend_exponent)
        swapped = lead[-1]
        smaller = named(m, "smaller", Mux(swapped, product, addend))
        distance = Mux(swapped, -lead, lead)[: len(lead) - 1]
        total = named(
            m, "total", Mux(swapped, addend, product) + shift(m, "aligned", smaller, distance, len(smaller), 0)
        )
        result = normalize(m, "sum", form, total, Mux(swapped, addend_exponent, product_exponent))
        m.d.comb += self.result.eq(Mux(self.live, result, constant(form, 0)))
        return m


class FixedLane(Block):
    """An element as the integer that a mantissa with the exponent `top` would fill. Combinational."""

    x: Signal
    top: Signal
    fixed: Signal

    def __init__(self, form: FloatFormat) -> None:
        self.form = form
        super().__init__(
            "fixed_lane", form, {"x": In(form.width), "top": In(EXPONENT), "fixed": Out(signed(FIXED_BITS))}
        )

    def build(self) -> Module:
        m = Module()
        m.d.comb += self.fixed.eq(to_fixed(m, "integer_value", self.form, self.x, self.top))
        return m


class FunctionLane(Block):
    """`2^fixed`, or the reciprocal of `x` or of its root, from one table. Zero unless `live`. Combinational."""

    x: Signal
    fixed: Signal
    exp2: Signal
    root: Signal
    live: Signal
    result: Signal

    def __init__(self, form: FloatFormat) -> None:
        self.form = form
        ports = {"x": In(form.width), "fixed": In(signed(FIXED_BITS)), "exp2": In(1), "root": In(1), "live": In(1)}
        super().__init__("function_lane", form, ports | {"result": Out(form.width)})

    def build(self) -> Module:
        m, form, bits = Module(), self.form, self.form.fraction_bits
        mantissa, exponent = parts(form, self.x)
        own_power = named(m, "own_power", exponent + bits)
        piece = Mux(self.exp2, EXP2_PIECE, Mux(self.root, Const(RSQRT_PIECE) | own_power[0], RECIPROCAL_PIECE))
        power = Mux(self.exp2, self.fixed.shift_right(bits), ~Mux(self.root, own_power.shift_right(1), own_power))
        argument = Cat(Mux(self.exp2, self.fixed[:bits], mantissa[:bits]), piece)
        value = place(m, "functions", Interpolator(form.table), x=argument).y
        result = in_range(m, "value", form, named(m, "mantissa", saturate(value, form.bits)), power - bits)
        m.d.comb += self.result.eq(Mux(self.live, result, constant(form, 0)))
        return m
