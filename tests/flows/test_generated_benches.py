"""The bench and the assertions that `generate` writes, and `verify` on a folder that was edited."""

import re
import shutil
import warnings
from pathlib import Path

import pytest

from kpugen.cli import main
from kpugen.flows import generate, open_model, output_folders, verify, write_checkpoint
from kpugen.flows.accuracy import measure_accuracy
from kpugen.flows.generation import top_name
from kpugen.flows.generation.formulas import tolerance
from kpugen.flows.generation.portable_designs import design_files
from kpugen.hw import InputError, ToolError, load_design
from kpugen.toolchain.process import run_tool
from kpugen.toolchain.programs import ICARUS, VERILATOR

MAC = "mac rows=2 cols=2 activations=int8 output_bits=12"
KDA = "kda heads=2 key_dim=2 value_dim=2 state_bits=12 vector_bits=8"
ATTNRES = "attnres width=3 lanes=2 sources=2 vector_bits=8"
slow = pytest.mark.slow


def design_of(words):
    return load_design(*words.split())


def run_bench(folder, simulator):
    """By the commands at the head of the bench."""
    program = ICARUS.get() if simulator == "icarus" else VERILATOR.get()
    (command,) = re.findall(rf"{program.path.name} -.*", (folder / "dut_bench.sv").read_text())
    return run_tool(simulator, ["sh", "-c", command], folder, env={**program.env, "MAKEFLAGS": "OPT_FAST=-O0"})


def plant_fault(folder):
    """Every memory forgets its lowest bit. A design with none gets a wrong sign on its results' exponent."""
    memories = list(folder.glob("dut_*sram_*x*.v"))
    for file in memories:
        file.write_text(file.read_text().replace("<= wdata;", "<= wdata | 1;"))
    if not memories:
        top = folder / "dut.v"
        top.write_text(re.sub(r"(assign \w*results_(?:tdata|exponents) =)", r"\1 ~", top.read_text()))


@pytest.mark.parametrize(
    ("words", "simulator"),
    [
        *((words, "icarus") for words in (MAC, KDA, ATTNRES, f"{KDA} state=stream", f"{ATTNRES} bus=axi")),
        *(pytest.param(words, "verilator", marks=slow) for words in (MAC, KDA, f"{ATTNRES} bus=axi")),
    ],
)
def test_a_units_bench_passes_and_catches_a_fault(tmp_path, words, simulator):
    generate(design_of(words), tmp_path, top="dut")
    assert re.search(r"(?s)full_rate: ok.*restart\w*: ok\nPASSED", run_bench(tmp_path, simulator))
    if "stream" not in words:
        plant_fault(tmp_path)
        with pytest.raises(ToolError) as failure:
            run_bench(tmp_path, simulator)
        assert "is wrong" in log_of(failure)


def log_of(failure):
    return Path(re.search(r"log: (.*)\)", str(failure.value))[1]).read_text()


@slow
@pytest.mark.parametrize("simulator", ["icarus", "verilator"])
@pytest.mark.parametrize("bus", ["native", "axi"])
def test_a_chips_bench_passes_and_catches_a_fault(tiny, tmp_path, bus, simulator):
    generate(tiny.replace(bus=bus), tmp_path, top="dut")
    assert "PASSED" in run_bench(tmp_path, simulator)
    plant_fault(tmp_path)
    with pytest.raises(ToolError) as failure:
        run_bench(tmp_path, simulator)
    assert re.search("is wrong|hung|bad address|image's end|the answer is|X or Z", log_of(failure))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("if (!weights_waits) begin", "begin"), "weights: valid fell"),
        (("    moved = 0;\n", "    moved = 0;\n    if (weights_waits) weights_codes = ~weights_codes;\n"), "changed"),
    ],
    ids=["valid falls", "payload changes"],
)
def test_the_assertions_catch_a_driver_that_breaks_the_rules(tmp_path, edit, message):
    generate(design_of(MAC), tmp_path, top="dut")
    bench = tmp_path / "dut_bench.sv"
    bench.write_text(bench.read_text().replace(*edit))
    with pytest.raises(ToolError) as failure:
        run_bench(tmp_path, "icarus")
    assert message in log_of(failure)


def test_a_bench_without_its_vectors_fails_and_an_unwanted_one_is_removed(tmp_path):
    generate(design_of(MAC), tmp_path, top="dut")
    (tmp_path / "dut_bench.results.mem").unlink()
    with pytest.raises(ToolError) as failure:
        run_bench(tmp_path, "icarus")
    assert "cannot open ./dut_bench.results.mem" in log_of(failure)
    assert generate(design_of(MAC), tmp_path, top="dut", bench=False).bench is None
    assert not list(tmp_path.glob("dut_bench*"))


@pytest.mark.parametrize("simulator", ["icarus", pytest.param("verilator", marks=slow)])
def test_verify_checks_a_users_own_memories(tmp_path, capsys, simulator):
    folder = generate(design_of(KDA), tmp_path / "ma puce é", top="dut").folder
    options = [str(folder / "dut.toml"), "--sim", simulator, "--filter", "clear_save_load"]
    assert main(["verify", *options]) == 0 and "Not checked" not in capsys.readouterr().out

    (memory,), listing = folder.glob("dut_sram_*.v"), (folder / "filelist.f").read_text()
    (folder / "own").mkdir()
    (folder / "own/delay.vh").write_text("`define HOLD #0\n")
    mine = '`include "delay.vh"\n' + memory.read_text().replace("read_word <=", "read_word <= `HOLD")
    (folder / "own/ram.v").write_text(mine)
    listing = "// mine\n+incdir+own\n" + listing.replace(memory.name, "own/ram.v")
    (folder / "filelist.f").write_bytes(listing.replace("\n", "\r\n").encode("utf-8-sig"))
    assert main(["verify", *options, "--rtl", str(folder)]) == 0

    (folder / "own/ram.v").write_text(mine.replace("<= wdata;", "<= wdata | 1;"))
    assert main(["verify", *options, "--rtl", str(folder)]) == 1 and "--rtl" in capsys.readouterr().out
    assert main(["verify", *options, "heads=2"]) == 0 and "Not checked: filelist.f" in capsys.readouterr().out


def test_verify_names_a_changed_file_and_refuses_another_designs_folder(tmp_path):
    generate(design_of(MAC), tmp_path, top="dut")
    plant_fault(tmp_path)
    options = {"simulator": "icarus", "only": "slow_producer"}
    assert verify(tmp_path / "dut.toml", **options).unchecked_files == (tmp_path / "dut.v",)
    assert not verify(design_of(MAC), rtl=tmp_path, **options).passed
    with pytest.raises(InputError, match="other ports"):
        verify("kda", rtl=tmp_path)
    with pytest.raises(InputError, match=r"has no filelist\.f"):
        verify("kda", rtl=tmp_path / "nothing")


def test_open_model_warns_of_edits_that_it_leaves_out(tmp_path):
    generate(design_of(MAC), tmp_path, top="dut", bench=False)
    plant_fault(tmp_path)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match=r"differs from dut\.v; .* rtl="):
        open_model(tmp_path / "dut.toml")


@slow
def test_open_model_opens_edited_verilog(tmp_path):
    top = generate(design_of(MAC), tmp_path, top="dut", bench=False).sources[-1]
    top.write_text(re.sub(r"(assign results_exponents =) [^;]*", r"\1 41", top.read_text()))
    model = open_model(design_of(MAC), rtl=tmp_path)
    model.clock.tick()
    assert model["results_exponents"] == 41


@pytest.mark.parametrize(
    ("file", "edit", "simulator", "message"),
    [
        (
            "dut.v",
            ("output wire weights_ready,", "output wire ready, // weights_ready"),
            "icarus",
            "no port weights_ready",
        ),
        ("dut.v", ("input wire rst,", "input wire reset,"), "verilator", "no port rst;"),
        ("dut.v", ("module dut (", "module mine ("), "verilator", "no module dut;"),
        ("dut_column.v", ("module dut_column (", "module dut_column oops ("), "icarus", r"dut_column\.v:5: syntax"),
        ("dut_column.v", ("module dut_column (", '`include "mine.vh"\nmodule dut_column ('), "icarus", r"mine\.vh"),
        ("dut.v", ("// ", "\ufeff// ", 1), "icarus", r"dut\.v starts with a byte order mark"),
        ("filelist.f", ("dut_column.v", "mine.v"), "icarus", r"mine\.v: No such file"),
    ],
    ids=["renamed output", "renamed input", "renamed top", "syntax error", "missing include", "marked", "missing file"],
)
def test_verify_names_the_edit_that_it_cannot_run(tmp_path, file, edit, simulator, message):
    generate(design_of(MAC), tmp_path, top="dut", bench=False)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(*edit))
    with pytest.raises((InputError, ToolError), match=message):
        verify(design_of(MAC), rtl=tmp_path, simulator=simulator, only="slow_producer")


def test_a_data_sheet_tells_memories_apart_by_their_ports(tmp_path):
    for ports in (1, 2):
        generate(design_of(f"{KDA} memories.ports={ports}"), tmp_path, top="dut", bench=False)
        assert re.search(rf"^\| `dut_sram\w+` \| sram \| {ports} \|", (tmp_path / "dut.md").read_text(), re.M)


@pytest.mark.parametrize("kind", ["image", "checkpoint", "folder without weights"])
def test_a_folders_design_file_works_without_the_original_model(tiny, tmp_path, kind):
    (original := tmp_path / "original").mkdir()
    if kind == "image":
        design = tiny.replace(model=str(shutil.copy(tiny.model, original)))
    else:
        design = load_design("k3-mini", f"model={write_checkpoint('k3-mini', original).folder}")
    if kind == "folder without weights":
        (original / "model.safetensors").unlink()
    (tmp_path / "here").mkdir()
    output_folders.replace_files(tmp_path / "here", design_files(design, "dut", tmp_path / "here"), list)
    name = top_name(design, None)
    shutil.rmtree(original)
    there = (tmp_path / "here").rename(tmp_path / "there")
    moved = load_design(there / "dut.toml")
    assert top_name(moved, None) == name
    again = design_files(moved, "dut", there)
    assert {there / each for each in again} == {file for file in there.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "words",
    [MAC, "mac activations=mxfp8", KDA, "kda key_dim=8 value_dim=8 state_bits=16", ATTNRES, "attnres sources=3"],
)
def test_a_data_sheets_tolerance_holds(words):
    design = design_of(words)
    assert tolerance(design) / 200 < max(each.error for each in measure_accuracy(design)) < tolerance(design)


@pytest.mark.parametrize("simulator", ["icarus", pytest.param("verilator", marks=slow)])
def test_waves_name_each_case_and_can_be_fst(tmp_path, simulator):
    options = {"simulator": simulator, "only": "slow", "coverage": simulator == "verilator"}
    text = verify(design_of(MAC), waves=tmp_path / "a.vcd", **options).waves.read_text()
    (code,) = set(re.findall(r"\$var \w+ 256 (\S+) bench_case", text))
    values = (int(bits, 2) for bits in re.findall(rf"^b([01]+) {re.escape(code)}$", text, re.M))
    assert [each.to_bytes(32).strip(b"\0") for each in values if each] == [b"slow_consumer", b"slow_producer"]
    assert "probe" not in text
    fst = verify(design_of(MAC), waves=tmp_path / "a.fst", **options).waves.read_bytes()
    # An FST file starts with a header block of 329 bytes, unless the whole of it is compressed.
    assert fst[:9] == b"\0" + (329).to_bytes(8) and len(fst) < len(text)
