import re
from importlib.metadata import version

import pytest
from amaranth import Array, Fragment, Module, Signal
from amaranth.hdl import DriverConflict
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from pyslang import ast, syntax

from kpugen.flows import generate
from kpugen.flows.generation import build_rtl
from kpugen.hw import InputError, load_design
from kpugen.hw.designs import PRESETS, UNITS
from kpugen.rtl_gen.common.block import Block, place
from kpugen.rtl_gen.common.fifo import RegisterFifo
from kpugen.rtl_gen.common.records import join
from kpugen.rtl_gen.verilog.export import export
from kpugen.sim.verilator import write_sources
from kpugen.toolchain.programs import ICARUS, VERILATOR, YOSYS

SMALLEST = ["mac rows=1 cols=1", "kda heads=1 key_dim=1 value_dim=1 lanes=1", "attnres width=1 sources=1 lanes=1"]


def accepted_by_all_tools(folder, files, top=None):
    several_tops = [] if top else ["-Wno-MULTITOP"]
    VERILATOR.get().run(["--lint-only", "-Wall", *several_tops, *files], folder)
    assert ICARUS.get().run(["-g2005", "-Wall", "-o", "unused", *files], folder) == ""
    check = f"read_verilog {' '.join(files)}; hierarchy -check; proc; check -assert; select -assert-none t:$dlatch"
    YOSYS.get().run(["-q", "-e", ".", "-p", check], folder)


@pytest.mark.parametrize(
    "design",
    [
        *SMALLEST,
        *(f"{design} arithmetic=plain" for design in SMALLEST),
        "kda heads=1 key_dim=3 value_dim=2 lanes=1",
        "attnres width=3 sources=1 lanes=1",
        *(f"{design} pipeline=12 registered_ports=true" for design in SMALLEST),
        f"{SMALLEST[1]} memories.ports=1",
    ],
)
def test_sizes_of_one_are_accepted_by_all_tools(tmp_path, design):
    result = generate(load_design(*design.split()), tmp_path)
    accepted_by_all_tools(tmp_path, (tmp_path / "filelist.f").read_text().split(), result.top)


@pytest.mark.parametrize("preset", ["mac", "kda", "attnres"])
def test_presets_are_accepted_by_all_tools(tmp_path, preset):
    result = generate(preset, tmp_path, top=preset)
    accepted_by_all_tools(tmp_path, [file.name for file in result.sources], preset)


def test_two_designs_compile_together(tmp_path):
    designs = ["mac rows=2 cols=1 activations=int8", "mac rows=2 cols=1 activations=int9"]
    first, second = ({file.name for file in generate(load_design(*each.split()), tmp_path).sources} for each in designs)
    assert not first & second
    accepted_by_all_tools(tmp_path, sorted(first | second))


@pytest.mark.parametrize("design", SMALLEST)
def test_the_text_is_plain(design):
    for text in build_rtl(load_design(*design.split())).files.values():
        assert text.isascii()
        assert not re.search(r"\binitial\b|\breg\b[^;]*=|\\|/\w+/", text)
        assert f"kpugen {version('kpugen')}" in text
        assert max(map(len, text.splitlines())) <= 160
        assert not re.search(r"\bt\d+\b", text)
        constant = r"\d+'s?[dh][0-9a-f]+"
        assert not re.search(rf"(= |\()~?{constant} ([-+*&|^?]|[=!]=) {constant}[;)]|\? ({constant}) : \3[;)]", text)
        waived = re.findall(
            r"lint_off UNUSEDSIGNAL \*/\n  (?:input )?(?:wire|reg) [^;/]*;?\n  /\* verilator lint_on", text
        )
        assert len(waived) == text.count("lint_off")


def test_a_constant_whose_low_bits_change_nothing_is_folded():
    class Wrapping(Block):
        def build(self):
            m = Module()
            m.d.comb += self.q.eq(self.d + 16)
            return m

    assert "+" not in export(Wrapping("wrapping", (), {"d": In(4), "q": Out(4)}), "wrapping").top.verilog


@pytest.mark.parametrize("design", SMALLEST)
def test_inner_modules_have_no_unused_port(design):
    rtl = build_rtl(load_design(*design.split()))
    for module in (module for module in rtl.modules[:-1] if not module.macro_bits):
        body = module.verilog.partition("\n);\n")[2]
        assert [port.name for port in module.ports if not re.search(rf"(?<![.\w]){port.name}\b", body)] == []


def test_modules_that_share_a_label_are_named_by_their_roles_and_opcodes_by_name():
    rtl = build_rtl(load_design(*SMALLEST[1].split()))
    fifos = {module.name for module in rtl.modules if "fifo" in module.name}
    assert fifos == {"kda_fifo_for_operands", "kda_fifo_for_decayed_words", "kda_fifo_for_steps"}
    assert "commands_op == KDA_OP_SAVE" in rtl.top.verilog


@pytest.mark.parametrize(
    "preset", [name if name in UNITS else pytest.param(name, marks=pytest.mark.slow) for name in PRESETS]
)
def test_slang_accepts_a_preset_beside_a_file_with_a_timescale(preset):
    compilation, rtl = ast.Compilation(), build_rtl(load_design(preset))
    for text in ("`timescale 1ns / 1ps\nmodule bench;\nendmodule\n", *rtl.files.values()):
        compilation.addSyntaxTree(syntax.SyntaxTree.fromText(text))
    assert [str(each.code) for each in compilation.getAllDiagnostics() if each.isError()] == []
    assert max(len(line) for text in rtl.files.values() for line in text.splitlines()) <= 160


def test_ports_are_named_for_streams_and_fields():
    ports = {
        port.name: (port.direction, port.width) for port in build_rtl(load_design("mac", "rows=3", "cols=5")).top.ports
    }
    assert ports["weights_codes"] == ("input", 60)
    assert ports["weights_ready"] == ("output", 1)
    assert ports["results_mantissas"] == ("output", 120)


def test_each_distinct_module_is_written_once():
    rtl = build_rtl(load_design("mac", "rows=3", "cols=5"))
    assert [module.name for module in rtl.modules if "column" in module.name] == ["mac_column"]
    assert rtl.top.verilog.count("mac_column column") == 5


def test_output_does_not_depend_on_the_process(tmp_path, kpugen):
    for run in "12":
        kpugen(
            "generate",
            "kda",
            "key_dim=4",
            "value_dim=2",
            "-o",
            run,
            PYTHONHASHSEED=run,
            KPUGEN_RESULTS=str(tmp_path / f"cache{run}"),
        )
    first, second = ({file.name: file.read_bytes() for file in (tmp_path / run).iterdir()} for run in "12")
    assert len(first) > 10
    assert first == second


@pytest.mark.parametrize(
    ("top", "why"),
    [
        ("my chip", "ASCII letters"),
        ("input", "keyword"),
        ("logic", "keyword"),
        ("4x4", "start with a letter"),
        ("", "empty"),
        ("a;b", "ASCII letters"),
        ("../up", "ASCII letters"),
        ("chip\n", "ASCII letters"),
        ("puce_é", "ASCII letters"),
        ("clk", "port"),
        ("a__b", "double underscore"),
        ("a" * 65, "longer"),
    ],
)
def test_bad_top_names_are_refused(tmp_path, top, why):
    with pytest.raises(InputError, match=why):
        generate("mac", tmp_path / "out", top=top)
    assert not (tmp_path / "out").exists()


class Awkward(Block):
    """Has a comparison that cannot vary, and children named like a keyword and like a port."""

    def __init__(self):
        super().__init__("awkward", None, {"x": In(2), "y": Out(1)})

    def build(self):
        m = Module()
        valids = []
        for name in ("output", "y"):
            fifo = place(m, name, RegisterFifo(2, 1))
            m.d.comb += [fifo.inlet.payload.eq(self.x), fifo.inlet.valid.eq((self.x > 3) | self.x[0])]
            valids.append(fifo.outlet.valid)
        m.d.comb += self.y.eq(valids[0] ^ valids[1])
        return m


def test_awkward_names_and_foregone_comparisons_are_accepted_by_all_tools(tmp_path):
    accepted_by_all_tools(tmp_path, write_sources(export(Awkward(), "awkward"), tmp_path), "awkward")


class Keyword(Block):
    def __init__(self):
        super().__init__("keyword", None, {"release": In(1), "y": Out(1)})

    def build(self):
        m = Module()
        m.d.comb += self.y.eq(self.release)
        return m


def test_a_port_named_like_a_keyword_is_refused():
    with pytest.raises(ValueError, match="`release` of top is a SystemVerilog keyword"):
        export(Keyword(), "top")


class NoBits(Block):
    def __init__(self):
        super().__init__("no_bits", None, {"x": In(2), "every": Out(1), "some": Out(1)})

    def build(self):
        m = Module()
        m.d.comb += [self.every.eq(self.x[2:].all()), self.some.eq(self.x[2:].any())]
        return m


def test_all_of_no_bits_is_true_and_any_is_false():
    verilog = export(NoBits(), "no_bits").top.verilog
    assert re.search(r"every = &?1'.1;", verilog), verilog
    assert re.search(r"some = \|?1'.0;", verilog), verilog


class Relay(Block):
    """Has arrays of ports, nested records, members of no bits, and a record too wide for one signal."""

    def __init__(self, *, is_outer):
        beat = data.StructLayout({"lane": 0, "rows": data.StructLayout({"first": 2, "step": 3})})
        read = wiring.Signature({"token": Out(0), "data": In(data.StructLayout({"codes": 70_000, "scale": 1}))})
        beats = stream.Signature(beat)
        ports = {"given": In(beats).array(2), "taken": Out(beats).array(2), "asked": In(read), "asks": Out(read)}
        super().__init__("relay", is_outer, ports)

    def build(self):
        m = Module()
        sources = [*map(wiring.flipped, (*self.given, self.asked))]
        if self.key:
            inner = place(m, "inner", Relay(is_outer=False))
            for pair in zip(sources, (*inner.given, inner.asked), strict=True):
                join(m, *pair)
            sources = [*inner.taken, inner.asks]
        for pair in zip(sources, map(wiring.flipped, (*self.taken, self.asks)), strict=True):
            join(m, *pair)
        return m


def test_nested_empty_and_wide_ports_are_accepted_by_all_tools(tmp_path):
    rtl = export(Relay(is_outer=True), "relay")
    widths = {port.name: port.width for port in rtl.top.ports}
    assert (widths["given_1_rows"], widths["asked_data_codes"]) == (5, 70_000)
    assert all(widths.values())
    assert "assign asked_data_codes = asks_data_codes;" in rtl.modules[0].verilog
    accepted_by_all_tools(tmp_path, write_sources(rtl, tmp_path), "relay")


def test_ports_of_unequal_widths_are_not_joined():
    m = Module()
    Fragment.get(m, None)
    with pytest.raises(wiring.ConnectionError, match="payload"):
        join(m, stream.Signature(3).create(), stream.Signature(4).flip().create())


class Skew(Block):
    """Multiplies by a constant whose low bits are the lowest number of a narrower width."""

    def __init__(self):
        super().__init__("skew", None, {"x": In(6), "y": Out(6)})

    def build(self):
        m = Module()
        m.d.comb += self.y.eq(self.x * 624)
        return m


def test_a_narrowed_constant_keeps_its_sign(tmp_path):
    (file,) = write_sources(export(Skew(), "skew"), tmp_path)
    YOSYS.get().run(["-q", "-p", f"read_verilog {file}; sat -verify -set x 1 -prove y {624 % 64}"], tmp_path)


class Faulty(Block):
    def __init__(self, fault):
        super().__init__("faulty", fault, {"x": In(2), "y": Out(2)})

    def build(self):
        m, inner = Module(), Signal(2)
        m.d.comb += [self.y.eq(inner), self.key(self, inner)]
        return m


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        (lambda block, inner: inner.eq(block.y), "depends on itself.*inner"),
        (lambda block, inner: inner.eq(block.y + block.x), "depends on itself.*inner"),
        (lambda block, inner: inner.eq(block.x // 3), "takes no //"),
        (lambda block, inner: inner.eq(Array([1, 2, 0])[block.x]), "use Mux or select"),
    ],
)
def test_logic_that_cannot_be_written_is_refused(fault, why):
    with pytest.raises(Exception, match=why):
        export(Faulty(fault), "faulty")


class Contested(Block):
    def __init__(self):
        super().__init__("contested", None, {"y": Out(1)})

    def build(self):
        m = Module()
        inner = place(m, "inner", NoBits())
        m.d.comb += [inner.some.eq(1), self.y.eq(inner.some)]
        return m


def test_a_signal_with_two_drivers_is_refused():
    with pytest.raises(DriverConflict, match="some"):
        export(Contested(), "contested")
