"""The arithmetic on one element."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ....hw.formats.floats import EXP2_PIECE, FIXED_BITS, PRODUCT_GUARD_BITS, RECIPROCAL_PIECE, RSQRT_PIECE, FloatFormat
from ....hw.units.stages import Schedule
from ...common.block import Block, named
from ...common.scaling import full_scale, saturate, shift, shift_amount, shift_by
from ...common.staged_products import multiply_in_steps
from ...common.stages import StagedBlock
from ...common.table import interpolate
from ..numbers import EXPONENT, limited, limits, normalize, parts


class MultiplyAdd(StagedBlock):
    """`a * b + c`, or less `c`, rounded once. Zero unless the lane is `live`.

    The inputs come in the first of the schedule's `lane` steps, and the result in the last.
    """

    a: Signal
    b: Signal
    c: Signal
    subtract: Signal
    live: Signal
    result: Signal

    def __init__(self, form: FloatFormat, schedule: Schedule) -> None:
        self.form = form
        ports = dict.fromkeys("abc", In(form.width)) | {"subtract": In(1), "live": In(1), "result": Out(form.width)}
        super().__init__("multiply_add", form, schedule.part("lane"), ports)

    def build(self) -> Module:
        m, form = Module(), self.form
        (a, a_exponent), (b, b_exponent), (c, c_exponent) = (parts(form, each) for each in (self.a, self.b, self.c))
        stages = self.stages(m)
        stages.make(a_exponent=a_exponent, b_exponent=b_exponent, c_exponent=c_exponent, c_mantissa=c)
        stages.make(subtract=self.subtract, live=self.live)
        stages.run("product_rows", _exponent_lead, drop=form.product.drop)
        stages["product"] = multiply_in_steps(stages, "product", form.product, a, b)
        stages.run("product_tree", _addend_order, bits=max(form.product.bits, form.bits + 1 + PRODUCT_GUARD_BITS))
        stages.run("align", _aligner)
        stages.run("add", _aligned_sum)
        m.d.comb += self.result.eq(normalize(stages, form))
        return m


def _exponent_lead(m: Module, a_exponent: Value, b_exponent: Value, c_exponent: Value, drop: int) -> dict[str, Value]:
    """The exponents of a product and its addend, and how far the first is ahead."""
    product = named(m, "product_power", a_exponent + b_exponent + drop)
    addend = named(m, "addend_power", c_exponent - PRODUCT_GUARD_BITS)
    return {"product_exponent": product, "addend_exponent": addend, "lead": product - addend}


def _addend_order(
    m: Module,
    c_mantissa: Value,
    subtract: Value,
    product_exponent: Value,
    addend_exponent: Value,
    lead: Value,
    bits: int,
) -> dict[str, Value]:
    """The addend with its sign, and which of it and the product must move how far to meet the other."""
    swapped = lead[-1]
    return {
        "addend": Mux(subtract, -c_mantissa, c_mantissa),
        "swapped": swapped,
        "amount": shift_amount(m, "distance", Mux(swapped, -lead, lead)[:-1], bits, 0),
        "total_exponent": Mux(swapped, addend_exponent, product_exponent),
    }


def _aligner(m: Module, product: Value, addend: Value, swapped: Value, amount: Value) -> dict[str, Value]:
    """A product and its addend at one exponent."""
    addend = addend.shift_left(PRODUCT_GUARD_BITS)
    smaller = named(m, "smaller", Mux(swapped, product, addend))
    return {"larger": Mux(swapped, addend, product), "aligned": shift_by(smaller, amount, 0)}


def _aligned_sum(_: Module, larger: Value, aligned: Value) -> dict[str, Value]:
    """The sum of two mantissas."""
    return {"total": larger + aligned}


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
        m, (mantissa, exponent) = Module(), parts(self.form, self.x)
        distance = named(m, "distance", self.top - exponent)
        aligned = shift(m, "aligned", mantissa.shift_left(self.form.headroom), distance[:-1], FIXED_BITS, most_left=0)
        m.d.comb += self.fixed.eq(Mux(distance[-1], full_scale(mantissa[-1], FIXED_BITS), aligned))
        return m


class FunctionLane(StagedBlock):
    """`2^fixed`, or the reciprocal of `x` or of its root, from one table. Zero unless `live`.

    The inputs come in the first of the schedule's `function` steps, and the result in the last.
    """

    x: Signal
    fixed: Signal
    exp2: Signal
    root: Signal
    live: Signal
    result: Signal

    def __init__(self, form: FloatFormat, schedule: Schedule) -> None:
        self.form = form
        ports = {"x": In(form.width), "fixed": In(signed(FIXED_BITS)), "exp2": In(1), "root": In(1), "live": In(1)}
        super().__init__("function_lane", form, schedule.part("function"), ports | {"result": Out(form.width)})

    def build(self) -> Module:
        m, form = Module(), self.form
        stages, look_up = self.stages(m), f"{form.table.name}_lookup"
        stages.make(x=self.x, fixed=self.fixed, exp2=self.exp2, root=self.root, live=self.live)
        stages.run("argument", _table_argument, form=form)
        stages.run(look_up, _function_power, form=form)
        stages["value"] = interpolate(stages, form.table, stages["argument"])
        stages.run("limit", _function_result, form=form)
        m.d.comb += self.result.eq(stages["element"])
        return m


def _table_argument(_: Module, x: Value, fixed: Value, exp2: Value, root: Value, form: FloatFormat) -> dict[str, Value]:
    """The place in the table, and the power of two that is left out of it."""
    (mantissa, exponent), bits = parts(form, x), form.fraction_bits
    piece = Mux(exp2, EXP2_PIECE, Mux(root, Const(RSQRT_PIECE) | exponent[0] ^ bits % 2, RECIPROCAL_PIECE))
    return {
        "argument": Cat(Mux(exp2, fixed[:bits], mantissa[:bits]), piece),
        "octave": Mux(exp2, fixed.shift_right(bits), exponent),
    }


def _function_power(
    m: Module, octave: Value, exp2: Value, root: Value, live: Value, form: FloatFormat
) -> dict[str, Value]:
    """The exponent of a function's value. The table gives no zero."""
    own = named(m, "own_power", octave[: EXPONENT.width].as_signed() + form.fraction_bits)
    power = Mux(exp2, octave, ~Mux(root, own.shift_right(1), own))
    return limits(m, power - form.fraction_bits, ~live)


def _function_result(
    _: Module, value: Value, exponent: Value, overflows: Value, vanishes: Value, form: FloatFormat
) -> dict[str, Value]:
    """The table's value as an element."""
    return {"element": limited(saturate(value, form.bits), exponent, overflows, vanishes)}
