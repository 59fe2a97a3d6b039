"""Plain arithmetic against adder trees, proved equal for every input."""

import pytest
from amaranth import Cat, Module, signed
from amaranth.lib.wiring import In, Out

from kpugen.hw.formats.arithmetic import ProductFormat
from kpugen.hw.formats.tables import fit_table
from kpugen.hw.units.stages import for_area
from kpugen.hw.units.steps import partial_product_steps, sum_steps
from kpugen.rtl_gen.common.block import Block
from kpugen.rtl_gen.common.product import multiply
from kpugen.rtl_gen.common.staged_products import multiply_partly, sum_products
from kpugen.rtl_gen.common.stages import Stages
from kpugen.rtl_gen.common.table import Interpolator
from kpugen.rtl_gen.verilog.export import export
from kpugen.sim.verilator import write_sources
from kpugen.toolchain.process import run_tool
from kpugen.toolchain.programs import NATIVE_YOSYS


class Products(Block):
    """Each format's product alone, and in a sum with the product of the inverted operands."""

    def __init__(self, forms):
        self.forms = forms
        ports = {"a": In(signed(6)), "b": In(signed(7)), "y": Out(sum(2 * form.bits + 2 for form in forms))}
        super().__init__("products", forms, ports)

    def build(self):
        m, results = Module(), []
        for at, form in enumerate(self.forms):
            a, b = self.a[: form.a_bits].as_signed(), self.b[: form.b_bits].as_signed()
            stages = Stages(m, for_area([*partial_product_steps("both", form), *sum_steps("both", 2)]), [])
            partials = [multiply_partly(stages, f"part{at}", "both", form, *pair) for pair in ((a, b), (~a, ~b))]
            results.append(multiply(m, f"alone{at}", form, a, b))
            results.append(
                sum_products(stages, f"sum{at}", "both", form, partials, self.a[:2].as_signed(), form.bits + 2)
            )
        m.d.comb += self.y.eq(Cat(results))
        return m


def are_equal(folder, heaps, plain):
    yosys = NATIVE_YOSYS.get()
    for form, block in (("heaps", heaps), ("plain", plain)):
        rtl = export(block, form, arithmetic=form)
        assert any(" * " in text for text in rtl.files.values()) == (form == "plain")
        script = f"read_verilog {' '.join(write_sources(rtl, folder))}; prep -flatten -top {form}; techmap; aigmap"
        yosys.run(["-q", "-p", f"{script}; write_aiger {form}.aig"], folder)
    command = [yosys.path.with_name("yosys-abc"), "-c", "&cec -t heaps.aig plain.aig"]
    return "are equivalent" in run_tool("ABC", command, folder)


@pytest.mark.parametrize(("a_bits", "b_bits"), [(5, 5), (2, 6), (6, 2)])
def test_products_and_their_sums_however_many_bits_are_dropped(tmp_path, a_bits, b_bits):
    forms = tuple(ProductFormat(a_bits, b_bits, drop) for drop in range(a_bits + b_bits - 1))
    assert are_equal(tmp_path, Products(forms), Products(forms))


def test_an_interpolated_table(tmp_path):
    table = fit_table("reciprocal", 12, lambda x: 1 / (1 + x))
    assert are_equal(tmp_path, Interpolator(table), Interpolator(table))


def test_another_rounding_is_refuted(tmp_path):
    assert not are_equal(tmp_path, Products((ProductFormat(6, 7, 4),)), Products((ProductFormat(6, 6, 3),)))
