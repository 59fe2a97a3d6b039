"""Modelled memories, port budgets, and the files that `synth -o` leaves."""

import json
import re

import pytest
from amaranth import Module
from amaranth.lib.wiring import In, Out

from kpugen.cli import main
from kpugen.flows import generate, synthesize
from kpugen.flows.constraints import Budgets, read_budgets
from kpugen.flows.synthesis.measurement import measure
from kpugen.flows.synthesis.timing import Conditions
from kpugen.hw import InputError, MacParams
from kpugen.hw.technology.memories import model_memory
from kpugen.rtl_gen.common.block import Block, place
from kpugen.rtl_gen.common.sram import Sram
from kpugen.rtl_gen.verilog.export import export
from kpugen.toolchain.programs import OPENSTA

KDA = "kda heads=1 key_dim=2 value_dim=2 state_bits=12 vector_bits=8"


class Lookup(Block):
    """A memory and nothing else."""

    def __init__(self):
        super().__init__("lookup", (), {"write": In(1), "address": In(8), "d": In(64), "q": Out(64)})

    def build(self):
        m = Module()
        pins = {"we": self.write, "waddr": self.address, "wdata": self.d, "re": 1, "raddr": self.address}
        m.d.comb += self.q.eq(place(m, "entries", Sram(256, 64), **pins).rdata)
        return m


def test_the_model_follows_cacti_and_slices_what_would_be_slow():
    one, two, large = model_memory(256, 64, 1), model_memory(256, 64, 2), model_memory(4096, 256, 2)
    # CACTI 7, run by itself at 45 nm with low-standby cells, gives 0.41 and 0.87 µm² per bit, and 2.6 ns for the last.
    assert (one.area_um2 / 2**14, two.area_um2 / 2**14) == pytest.approx((0.41, 0.87), rel=0.03)
    assert large.rows * large.columns > 1 and large.access_ns <= 1 and 0.72 < large.area_um2 / 2**20 < 1
    assert model_memory(8, 8, 1).area_um2 > 100 and model_memory(1 << 20, 8192, 1).area_um2 > 0.35 * 2**33


def test_timing_counts_a_modelled_access_and_the_budgets():
    rtl, model = export(Lookup(), "lookup"), model_memory(256, 64, 2)
    flat, modelled, budgeted = (
        measure(rtl, "area", conditions=each)
        for each in (Conditions(), Conditions("modelled"), Conditions("modelled", Budgets(0.25, 0.5, 0.125)))
    )
    assert flat.timing.critical_path_ns < 0.3 and flat.macros[0].total_um2 == 1e6 / 64
    assert modelled.timing.critical_path_ns == pytest.approx(model.access_ns, abs=0.05)
    assert any(point.signal.startswith("entries.rdata") for point in modelled.timing.points)
    assert modelled.macros[0].total_um2 == model.area_um2
    # The path starts at the macro, so the inputs' budget is not on it.
    added = budgeted.timing.critical_path_ns - modelled.timing.critical_path_ns
    assert added == pytest.approx(0.5 + 0.125, abs=1e-3)


@pytest.mark.parametrize("memories", ["flat", "modelled"])
def test_the_folder_holds_a_netlist_that_times_as_reported(tmp_path, capsys, memories):
    options = ["--memories", memories, "--output-delay", "20%", "-o", str(tmp_path / "mes portes é"), "--json"]
    assert main(["synth", *KDA.split(), *options]) == 0
    result, folder = json.loads(capsys.readouterr().out), tmp_path / "mes portes é"
    assert set(result["files"]) == {str(file) for file in folder.rglob("*") if file.is_file()}
    assert {macro["ports"] for macro in result["macros"]} == {2}
    assert "abc -liberty" in (folder / "mapping/kda.ys").read_text()
    netlist = (folder / "netlist.v").read_text()
    assert all(f"\n{row['name']} u_" in netlist and f"module {row['name']} " not in netlist for row in result["macros"])
    again = OPENSTA.get().run(["-no_splash", "-exit", "timing.tcl"], folder)
    for report in (again, (folder / "timing.rpt").read_text()):
        slacks = [float(each) for each in re.findall(r"(\S+)\s+slack", report)]
        assert len(slacks) > 20 and "(DFF_X1)" in report and "Warning" not in report
        assert 10 - min(slacks) == pytest.approx(result["critical_path_ns"], abs=1e-3)


def test_synth_keeps_a_users_file(tmp_path):
    (tmp_path / "netlist.v").write_text("mine")
    with pytest.raises(InputError, match="not written by kpugen"):
        synthesize("mac", output=tmp_path)


def test_budgets_reach_the_generated_constraints(tmp_path):
    budgets = {"input_delay": "20 %", "output_delay": "300ps", "uncertainty": "0,05"}
    generate(MacParams(rows=1, cols=1), tmp_path, top="m", clock_mhz=500, **budgets)
    text = (tmp_path / "m.sdc").read_text()
    assert text.splitlines()[1] == "set_units -time ns"
    assert all(each in text for each in ("input_delay 0.4 ", "output_delay 0.3 ", "uncertainty -setup 0.05 "))


@pytest.mark.parametrize("time", [-1, 2, "100%", "soon", "", "nan", "1us", "0; exit"])
def test_a_budget_that_is_no_part_of_the_period_is_refused(time):
    with pytest.raises(InputError, match="output delay"):
        read_budgets(500, 0, time, 0)
