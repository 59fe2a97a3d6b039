import json
import re
from dataclasses import replace

import pytest
from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from kpugen.flows import generate, synthesize
from kpugen.flows.generation import build_rtl
from kpugen.flows.synthesis import libraries, timing
from kpugen.flows.synthesis.buffering import buffer_design
from kpugen.flows.synthesis.liberty.cells import read_liberty
from kpugen.flows.synthesis.mapping import map_design
from kpugen.flows.synthesis.measurement import measure
from kpugen.flows.synthesis.netlist import Gate, structural_verilog
from kpugen.flows.synthesis.recipes import RECIPES
from kpugen.flows.synthesis.timing import run_opensta, time_with_opensta
from kpugen.hw import AttnResParams, KdaParams, MacParams, ToolError
from kpugen.hw.rtl import Rtl
from kpugen.hw.technology.cells import NANGATE45
from kpugen.rtl_gen.common.block import Block, place, register
from kpugen.rtl_gen.verilog.export import export
from kpugen.sim.cases import cases_for
from kpugen.sim.runner import run_cases
from kpugen.toolchain.programs import NANGATE45_LIBERTY, OPENSTA, YOSYS
from kpugen.toolchain.progress import quiet

SMALL = MacParams(rows=4, cols=2, weights="int4", activations="int8", output_bits=12)
# From the Nangate45 data book.
FLIP_FLOP_UM2, MULTIPLEXER_UM2 = 4.522, 1.862

NO_OPENSTA_AND_NO_APT = """
import shutil
from kpugen.toolchain import programs
programs.OPENSTA.find = lambda: None
which = shutil.which
shutil.which = lambda name: None if name == "apt-get" else which(name)
"""


class Bank(Block):
    """Registers behind one enable."""

    def __init__(self, width, parts=0):
        self.parts = parts
        super().__init__("bank", (width, parts), {"enable": In(1), "d": In(width), "q": Out(width)})

    def build(self):
        m, value = Module(), self.d
        for index in range(self.parts):
            value = place(m, f"part{index}", Bank(len(self.d)), enable=self.enable, d=value).q
        m.d.comb += self.q.eq(value if self.parts else register(m, "kept", value, self.enable))
        return m


class Copies(Block):
    """One register on every output of a module, each of which has a register of its own outside."""

    def __init__(self, width, *, is_inner=False):
        self.is_inner = is_inner
        super().__init__("copies", (width, is_inner), {"d": In(1), "q": Out(width)})

    def build(self):
        m, width = Module(), len(self.q)
        if self.is_inner:
            m.d.comb += self.q.eq(register(m, "one", self.d, 1).replicate(width))
        else:
            m.d.comb += self.q.eq(register(m, "many", place(m, "inner", Copies(width, is_inner=True), d=self.d).q, 1))
        return m


class Idle(Block):
    def __init__(self):
        super().__init__("idle", (), {"d": In(1), "q": Out(1)})

    def build(self):
        m = Module()
        m.d.comb += self.q.eq(Signal(init=1))
        return m


@pytest.fixture(scope="module")
def liberty():
    return read_liberty(NANGATE45_LIBERTY.get().path)


def mapped(rtl, liberty, recipe=RECIPES["area"]):
    return map_design(rtl, recipe, NANGATE45, YOSYS.get(), liberty, quiet)


def test_the_recipes_trade_area_for_speed():
    area, speed, baseline = (synthesize(SMALL, recipe=name) for name in ("area", "speed", "baseline"))
    assert area.area_um2.logic < min(speed.area_um2.logic, baseline.area_um2.logic)
    assert 0.5 < speed.critical_path_ns < area.critical_path_ns < 10
    assert area.timer == "opensta"
    assert {row.name: row.instances for row in area.modules}["mac_dot4"] == 2
    assert sum(row.total_um2 for row in area.modules) == pytest.approx(area.area_um2.total)
    assert not synthesize(SMALL, clock_mhz=2000).meets_clock


def test_the_critical_path_is_in_the_verilogs_names():
    words = set(re.findall(r"\w+", "".join(build_rtl(SMALL).files.values())))
    path = synthesize(SMALL).critical_path
    assert len(path) > 2
    assert [point.arrival_ns for point in path] == sorted(point.arrival_ns for point in path)
    assert {name for point in path for name in re.findall(r"[a-z]\w*", point.signal)} <= words


@pytest.mark.parametrize("recipe", ["area", "baseline"])
def test_the_buffered_gates_still_work_and_yosys_agrees_on_their_area(tmp_path, liberty, recipe):
    rtl = build_rtl(SMALL)
    netlist = mapped(rtl, liberty, RECIPES[recipe])
    buffer_design(netlist, liberty, NANGATE45)
    (tmp_path / "gates.v").write_text(structural_verilog(netlist))
    (tmp_path / "cells.lib").write_text(liberty.path.read_text())
    script = """
        read_liberty -lib cells.lib; read_verilog gates.v; tee -o area.txt stat -top mac -liberty cells.lib
        design -reset
        read_liberty -ignore_miss_func cells.lib; read_verilog gates.v; hierarchy -top mac
        write_verilog -noattr whole.v
    """
    YOSYS.get().run(["-q", "-p", script], tmp_path)

    area = synthesize(SMALL, recipe=recipe).area_um2
    counted = float(re.search(r"top module .*: ([\d.]+)", (tmp_path / "area.txt").read_text())[1])
    assert area.buffers > 0
    assert counted == pytest.approx(area.logic + (area.buffers if recipe == "baseline" else 0))

    gates = Rtl((replace(rtl.top, verilog=(tmp_path / "whole.v").read_text()),))
    cases = [case for case in cases_for(SMALL, 0) if case.name in ("slow_producer", "corner_values")]
    assert [result.failure for result in run_cases(gates, SMALL.streams, cases, simulator="icarus")] == [None, None]


@pytest.mark.parametrize(("width", "parts"), [(4096, 0), (16, 256)], ids=["in one module", "across modules"])
def test_one_enable_on_4096_flip_flops_is_buffered_and_timed(liberty, width, parts):
    rtl = export(Bank(width, parts), "bank")
    found = measure(rtl, "area")
    assert 0.15 < found.timing.critical_path_ns < 1
    assert found.timing.points[0].signal == "enable"
    cells_um2 = sum(row.total_um2 for row in found.modules) - found.buffers_um2
    assert cells_um2 == pytest.approx(4096 * (FLIP_FLOP_UM2 + MULTIPLEXER_UM2), rel=0.1)
    assert time_with_opensta(rtl, mapped(rtl, liberty), liberty, NANGATE45, OPENSTA.get()).critical_path_ns > 5


def test_a_net_on_many_of_a_modules_outputs_is_buffered(liberty):
    rtl = export(Copies(1024), "copies")
    assert measure(rtl, "area").timing.critical_path_ns < 0.6
    assert time_with_opensta(rtl, mapped(rtl, liberty), liberty, NANGATE45, OPENSTA.get()).critical_path_ns > 2


def test_merged_arcs_read_slightly_slower_never_faster(liberty, monkeypatch):
    netlist = mapped(rtl := build_rtl(SMALL), liberty)
    merged = time_with_opensta(rtl, netlist, liberty, NANGATE45, OPENSTA.get()).critical_path_ns
    monkeypatch.setattr(timing, "timing_copy", lambda path: path)
    original = time_with_opensta(rtl, netlist, liberty, NANGATE45, OPENSTA.get()).critical_path_ns
    assert original - 1e-3 <= merged <= 1.03 * original


def test_macros_two_levels_down_are_counted():
    result = synthesize(AttnResParams(width=20, lanes=1, sources=2, vector_bits=8))
    # The queue holds 25 words of 8 + 10 bits, and the sums 20 words of 14 and of 21; widths round up to bytes.
    sizes = {"attnres_sram_25x24": 600, "attnres_sram_20x16": 320, "attnres_sram_20x24": 480}
    assert {row.name: row.bits for row in result.macros} == sizes
    assert result.area_um2.macro == pytest.approx(1400 * 1e6 / 2**20, abs=0.01)
    assert result.area_um2.total == pytest.approx(result.area_um2.logic + result.area_um2.macro)


@pytest.mark.parametrize(
    ("verilog", "message"),
    [
        ("module top (a, y); input a; output y; wire signed [1:0] w; assign {w, y} = a; endmodule", "could not read"),
        ("module top (a, y); input a; output y; missing u (.a(a), .y(y)); endmodule", "could not read or link"),
        ("module top (a, y); input a; output y; endmodule", "no path"),
    ],
)
def test_a_netlist_that_opensta_cannot_time_is_an_error(liberty, verilog, message):
    script = "read_liberty cells.lib\nread_verilog netlist.v\nlink_design top\nreport_checks\n"
    with pytest.raises(ToolError, match=message):
        run_opensta(OPENSTA.get(), liberty, {"netlist.v": verilog, timing.SCRIPT: script})


@pytest.mark.parametrize("timer", ["opensta", "abc"])
def test_a_design_with_no_path_is_an_error(timer):
    with pytest.raises(ToolError, match="no path"):
        measure(export(Idle(), "idle"), "area", timer=timer)


def test_an_unresolved_module_is_an_error(liberty):
    netlist = mapped(export(Bank(2), "bank"), liberty)
    netlist["bank"].gates.append(Gate("u_lost", "lost", {}))
    with pytest.raises(ToolError, match="holds lost"):
        buffer_design(netlist, liberty, NANGATE45)


def test_a_cell_with_no_area_is_an_error(tmp_path, liberty, monkeypatch):
    damaged = tmp_path / "cells.lib"
    damaged.write_text(
        re.sub(r"(cell \(DFF_X1\) \{.*?)area[^;]*;", r"\1", liberty.path.read_text(), count=1, flags=re.S)
    )
    monkeypatch.setattr(libraries, "read_liberty", lambda path: read_liberty(damaged))
    with pytest.raises(ToolError, match="no area for DFF_X1"):
        measure(export(Bank(3), "bank"), "area")


@pytest.mark.parametrize("script", ["strash; no_such_command", "quit"])
def test_abc_dying_is_an_error_and_leaves_no_stale_figure(monkeypatch, script):
    rtl = export(Bank(5), "bank")
    good = measure(rtl, "area")
    with monkeypatch.context() as patch:
        patch.setitem(RECIPES, "area", replace(RECIPES["area"], abc_scripts=(script,)))
        for _ in range(2):
            with pytest.raises(ToolError, match=r"yosys .*\(log: "):
                measure(rtl, "area")
    assert measure(rtl, "area") == good


def test_a_module_is_mapped_once_for_all_sizes_that_share_it():
    synthesize(SMALL)
    steps = []
    synthesize(SMALL.replace(cols=3), progress=steps.append)
    assert [step.split()[1] for step in steps if step.startswith("mapping")] == ["mac"]


@pytest.mark.slow
def test_folders_with_spaces_and_accents_inside_the_temporary_folder(tmp_path, kpugen):
    home = tmp_path / "mes puces é"
    (home / "temp é").mkdir(parents=True)
    places = {"KPUGEN_RESULTS": str(home / "résultats ici"), "TMPDIR": str(home / "temp é")}
    done = kpugen("synth", *str(SMALL).split(), "--json", cwd=home, **places)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["area_um2"]["total"] == synthesize(SMALL).area_um2.total
    assert kpugen("verify", *str(SMALL).split(), "--filter", "long_sum", cwd=home, **places).returncode == 0


def test_without_opensta_abc_times_the_whole_netlist_and_says_so(kpugen):
    design = KdaParams(heads=1, key_dim=2, value_dim=2, state_bits=12, vector_bits=8)
    done = kpugen("synth", *str(design).split(), prelude=NO_OPENSTA_AND_NO_APT)
    assert "ABC's timer, not OpenSTA" in done.stdout, done.stderr
    by_abc, by_opensta = (synthesize(design, timer=timer) for timer in ("abc", "opensta"))
    assert by_abc.timer == "abc"
    assert by_abc.critical_path_ns == pytest.approx(by_opensta.critical_path_ns, rel=0.3)


def test_native_yosys_gives_about_the_same_area():
    assert synthesize(SMALL, yosys="native").area_um2.logic == pytest.approx(synthesize(SMALL).area_um2.logic, rel=0.05)


def test_opensta_accepts_the_generated_constraints(tmp_path, liberty):
    netlist = mapped(build_rtl(SMALL), liberty)
    generate(SMALL, tmp_path, top="mac")
    script = f"read_liberty cells.lib\nread_verilog netlist.v\nlink_design mac\n{(tmp_path / 'mac.sdc').read_text()}"
    files = {"netlist.v": structural_verilog(netlist), timing.SCRIPT: script + "check_setup\nreport_checks\n"}
    report = run_opensta(OPENSTA.get(), liberty, files)
    assert "Warning" not in report
