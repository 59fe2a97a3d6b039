"""A target clock steers the area recipe."""

from amaranth import Module
from amaranth.lib.wiring import In, Out

from kpugen.flows.synthesis.libraries import open_library
from kpugen.flows.synthesis.measurement import build_netlist, measure
from kpugen.rtl_gen.common.block import Block
from kpugen.rtl_gen.verilog.export import export


class Adder(Block):
    def __init__(self):
        super().__init__("adder", (), {"a": In(24), "b": In(24), "total": Out(25)})

    def build(self):
        m = Module()
        m.d.comb += self.total.eq(self.a + self.b)
        return m


def area(found):
    return sum(row.total_um2 for row in found.modules)


def test_effort_rises_only_as_far_as_the_clock_needs():
    rtl = export(Adder(), "adder")
    plain = measure(rtl, "area")
    plain_mhz = 1000 / plain.timing.critical_path_ns
    assert measure(rtl, "area", clock_mhz=0.99 * plain_mhz) == plain

    faster, fastest = (measure(rtl, "area", clock_mhz=mhz) for mhz in (1.01 * plain_mhz, 9000))
    assert [each.effort for each in (plain, faster, fastest)] == ["none", "medium", "high"]
    assert plain.timing.critical_path_ns > faster.timing.critical_path_ns > fastest.timing.critical_path_ns
    assert area(plain) < area(faster) < area(fastest)

    netlist, _ = build_netlist(rtl, "area", clock_mhz=9000)
    liberty = open_library().liberty
    assert round(sum(liberty.area_um2(gate.kind) for gate in netlist["adder"].gates), 3) == area(fastest)
    assert measure(rtl, "baseline", clock_mhz=9000) == measure(rtl, "baseline")
