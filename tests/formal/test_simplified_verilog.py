"""The exporter reads statements, folds constants and drops what is unread. Its text is proved equal to Amaranth's."""

import operator
import random

import pytest
from amaranth import Cat, Const, Module, Mux, Shape, Value
from amaranth.back import rtlil
from amaranth.lib.wiring import In, Out

from kpugen.rtl_gen.common.block import Block
from kpugen.rtl_gen.verilog.export import export
from kpugen.sim.verilator import write_sources
from kpugen.toolchain.process import run_tool
from kpugen.toolchain.programs import NATIVE_YOSYS, VERILATOR

EXPRESSIONS, BITS = 250, 8
OPERATORS = [
    *(getattr(operator, name) for name in ("add", "sub", "mul", "and_", "or_", "xor", "eq", "ne", "lt", "ge")),
    *(lambda a, _, one=one: one(a) for one in (operator.neg, operator.invert, Value.any, Value.all, Value.xor)),
    lambda a, b: a >> b[:3],
    lambda a, b: a << b[:2],
    lambda a, b: Mux(a[0], a, b),
    lambda a, b: Mux(a[0], b[0], ~b[-1]),
    lambda a, b: a.as_unsigned().word_select(b[:2], 2),
    Cat,
]


class Expressions(Block):
    """Random expressions in which half the leaves are constants, and random statements that override some of them."""

    def __init__(self, seed):
        super().__init__("expressions", seed, {"x": In(6), "y": Out(EXPRESSIONS * BITS)})

    def build(self):
        m, rng = Module(), random.Random(self.key)

        def draw(depth):
            if depth:
                return rng.choice(OPERATORS)(draw(depth - 1), draw(rng.randrange(depth)))
            shape = Shape(rng.randint(1, 4), rng.random() < 0.5)
            if rng.random() < 0.5:
                return Const(rng.choice([0, 0, 1, -1, 2, 5]), shape)
            part = self.x[rng.randrange(3) :][: shape.width]
            return part.as_signed() if shape.signed else part

        m.d.comb += [self.y.word_select(at, BITS).eq(draw(rng.randint(1, 3))) for at in range(EXPRESSIONS)]

        def state(depth):
            low = rng.randrange(4 * BITS)
            targets = self.y[low : low + 5], Cat(self.y[low], self.y[-3:]), self.y[low:][:7].word_select(self.x[:2], 3)
            m.d.comb += rng.choice(targets).eq(draw(1))
            for branch in (m.If, m.Elif, lambda _: m.Else())[: rng.randint(1, 3) if depth else 0]:
                with branch(draw(1).bool()):
                    state(rng.randrange(depth))

        for _ in range(6):
            state(2)
        return m


@pytest.mark.parametrize(("seed", "reference_seed"), [(0, 0), (1, 1), (0, 1)])
def test_random_expressions_keep_their_values(tmp_path, seed, reference_seed):
    yosys, (source,) = NATIVE_YOSYS.get(), write_sources(export(Expressions(seed), "top"), tmp_path)
    VERILATOR.get().run(["--lint-only", "-Wall", source], tmp_path)
    (tmp_path / "top.il").write_text(rtlil.convert(Expressions(reference_seed), name="top"))
    # Without `opt_expr`, Yosys maps a product with an operand of no bits wrongly.
    for name, reading in (("ours", f"read_verilog {source}"), ("theirs", "read_rtlil top.il")):
        yosys.run(["-q", "-p", f"{reading}; proc; opt_expr; techmap; aigmap; write_aiger {name}.aig"], tmp_path)
    verdict = run_tool("ABC", [yosys.path.with_name("yosys-abc"), "-c", "cec -n ours.aig theirs.aig"], tmp_path)
    assert ("are equivalent" in verdict) == (seed == reference_seed)
