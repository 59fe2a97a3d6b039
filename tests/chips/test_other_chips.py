"""Chips for other models and ports, and what a chip does with bad images."""

import json
import re
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kpugen.flows import generate, run, verify
from kpugen.flows.generation import build_rtl
from kpugen.flows.run_plans import Target
from kpugen.hw import load_design
from kpugen.hw.rtl import Rtl
from kpugen.models.exact.chip import decode_exactly
from kpugen.networks.nano import NanoShape, NanoSizes, seeded_workload
from kpugen.networks.nano_image import HEADER_WORDS, read_header, read_outputs, with_outputs, write_image
from kpugen.sim.chip.cases import bad_header_run, bad_token_run, chip_cases, good_run, with_word
from kpugen.sim.chip.fast import build_simulator, simulate
from kpugen.sim.chip.memory import MEMORY_TIMINGS
from kpugen.sim.chip.runner import run_chip_cases
from kpugen.toolchain.programs import ICARUS, VERILATOR, YOSYS

FOUR_LAYERS = NanoShape(NanoSizes(4, 128, 3, 24, 8, 20, 48, 4, 16, 4, 12, 5, 2, 24, 2, 200, 24), 0b1100, group=64)

# The benchmark's two macros, as its rules describe them.
MACROS = """
module msh_sram #(parameter DEPTH = 8, WIDTH = 8) (
  input clk, we, re, input [$clog2(DEPTH)-1:0] waddr, raddr, input [WIDTH-1:0] wdata, input [WIDTH/8-1:0] wstrb,
  output reg [WIDTH-1:0] rdata
);
  reg [WIDTH-1:0] cells [0:DEPTH-1];
  wire [WIDTH-1:0] mask;
  for (genvar n = 0; n < WIDTH / 8; n++) assign mask[8*n +: 8] = {8{wstrb[n]}};
  always @(posedge clk) if (we) cells[waddr] <= cells[waddr] & ~mask | wdata & mask;
  always @(posedge clk) if (re) rdata <= cells[raddr];
endmodule
module msh_rom #(parameter DEPTH = 8, WIDTH = 8, INIT_FILE = "") (
  input [$clog2(DEPTH)-1:0] raddr1, raddr2, output [WIDTH-1:0] rdata1, rdata2
);
  reg [WIDTH-1:0] cells [0:DEPTH-1];
  initial $readmemh({"FOLDER/", INIT_FILE}, cells);
  assign {rdata1, rdata2} = {cells[raddr1], cells[raddr2]};
endmodule
"""


@pytest.mark.slow
def test_a_model_of_another_shape_runs_from_the_command_line(kpugen, tmp_path):
    (tmp_path / "Four.bin").write_bytes(write_image(seeded_workload(1, 20, FOUR_LAYERS, prompt_length=12)))
    sizes = ("mac.rows=64", "mac.cols=2", "vector.lanes=16", "kda.lanes=2", "attnres.lanes=2", "weights.kept_kib=200")
    done = kpugen("run", "nano", "model=Four.bin", *sizes, "--logits", "rtl.npy", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["passed"], result["tokens"]) == (0, True, 20)
    assert result["inputs"][12:] == result["argmaxes"][11:-1]
    kpugen("run", "nano", "model=Four.bin", "--engine", "float", "--logits", "float.npy")
    np.testing.assert_allclose(np.load(tmp_path / "rtl.npy"), np.load(tmp_path / "float.npy"), atol=1e-3)


@pytest.mark.slow
def test_a_wider_port_gives_the_same_logits_in_fewer_reads(tiny):
    narrow, wide = run(tiny), run(tiny.replace(port_bits=512, port_address_bits=48), memory="stress")
    assert narrow.passed and wide.passed
    assert np.array_equal(narrow.logits, wide.logits)
    assert wide.profile.units["port reads"] < 0.8 * narrow.profile.units["port reads"]


def test_every_bad_header_word_and_token_gives_a_status_and_the_next_run_is_good(tiny, build):
    chip = build(tiny)
    good, sizes = good_run(chip.compiled, 3, 6, prompt=5), chip.compiled.layout.network
    header = dict(zip(HEADER_WORDS, struct.unpack_from(f"<{len(HEADER_WORDS)}I", good.image), strict=True))
    free = ("status_address", "scratch_address", "scratch_bytes", "prompt_length")
    runs = [bad_header_run(good, word, value + 1) for word, value in header.items() if word not in free]
    runs += [bad_header_run(good, word, 0) for word in header if word not in free]
    for count in (0, sizes.max_positions + 1, 2**32 - 1):
        miscounted = replace(good, image=with_word(good.image, 4 * HEADER_WORDS.index("tokens"), count))
        bad = with_word(miscounted.image, 4 * HEADER_WORDS.index("tokens_again"), count)
        runs.append(replace(good, image=bad, expected=with_word(bad, header["status_address"], 0xBAD00001)))
    runs += [bad_token_run(chip.compiled, 4, *each) for each in ((0, 10), (3, 2**32 - 1), (4, 1 << 16))]
    runs += [good, good]
    for wanted, got in zip(runs, chip(*(each.image for each in runs), memory="stress"), strict=True):
        assert (got.memory == wanted.expected, got.response) == (True, 0xD0DE)


@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
def test_memory_with_no_image_is_left_alone(tiny, build, byte):
    (got,) = build(tiny)(byte * 4096)
    assert (got.writes, got.response) == (0, 0xBAD00001)


def test_arrays_may_lie_anywhere_and_ids_after_the_prompt_are_ignored(tiny, build):
    chip = build(tiny)
    good = good_run(chip.compiled, 8, 7, prompt=3)
    header, image = read_header(good.image)[1], bytearray(good.image)
    for index in reversed(range(header.descriptors)):
        entry = header.descriptor_address + 16 * index + 4
        address, size = struct.unpack_from("<2I", image, entry)
        struct.pack_into("<I", image, entry, len(image))
        image += image[address : address + size].ljust(size + 16 - size % 16, b"\xa5")
        image[address : address + size] = b"\xff" * size
    image[header.token_address + 12 : header.token_address + 28] = b"\xff" * 16
    (got,) = chip(bytes(image))
    assert got.memory == with_outputs(bytes(image), *read_outputs(good.image, good.expected))


def test_weights_at_their_limits_saturate_alike_in_rtl_and_model(tiny, build):
    chip, rng, workloads = build(tiny), np.random.default_rng(0), []
    for choices in ([-32768, 32767], [0], [0, 1, -1], [32767], range(-32768, 32768), [0, 0, 0, 32767]):
        usual = seeded_workload(len(workloads), 8, chip.compiled.layout.shape)
        wild = {
            name: rng.choice(choices, array.shape).astype(array.dtype) if array.itemsize == 2 else array
            for name, array in usual.arrays.items()
        }
        workloads.append(replace(usual, arrays=wild))
    exact, images = decode_exactly(chip.compiled, workloads), [write_image(each) for each in workloads]
    for index, got in enumerate(chip(*images)):
        assert got.memory == with_outputs(images[index], exact.logits[index], exact.argmaxes[index])


def test_a_difference_is_traced_to_its_step_and_value(tiny, monkeypatch):
    def with_another_decay_floor(target):
        """For the exact model alone: the RTL is made from `built`."""
        compiled = target.built
        index = next(at for at, step in enumerate(compiled.steps) if step.name == "L0.kda.decay")
        constants, address = list(compiled.machine.constants), compiled.machine.vector_program[index].b.address
        constants[address] = (constants[address][0] + 20_000, constants[address][1])
        return replace(compiled, machine=replace(compiled.machine, constants=tuple(constants)))

    monkeypatch.setattr(Target, "compiled", property(with_another_decay_floor))
    result = run(tiny)
    assert not result.passed
    assert re.match(r"position 0, step \d+ \(L0.kda.decay\), element 0: the RTL has 0.\d+ and", result.difference)


def test_the_cocotb_bench_passes_and_can_fail(tiny, build):
    result = verify(tiny, seed=2)
    assert [case.failure for case in result.cases] == [None] * 5

    compiled = build(tiny).compiled
    case = chip_cases(compiled, 0)[1]
    (good,) = case.runs
    wrong = bytearray(good.expected)
    wrong[read_header(good.image)[1].logits_address + 4 * (10 + 7)] ^= 1
    cases = [replace(case, runs=(replace(good, expected=bytes(wrong)),))]
    (failed,) = run_chip_cases(build_rtl(tiny), compiled.machine, cases)
    assert "logit 7 of position 1 differs" in failed.failure


def test_no_x_reaches_a_port_under_icarus(tiny):
    assert verify(tiny, simulator="icarus", only="reset").passed


def test_a_drop_in_runs_on_macros_that_it_does_not_define(tiny, build, tmp_path):
    generate(tiny.replace(cache_bits=12), tmp_path, drop_in=True)
    result = generate(tiny, tmp_path, drop_in=True)
    listed = (tmp_path / "rtl" / "filelist.f").read_text().split()
    assert sorted(listed) == sorted(f"rtl/{file.name}" for file in (tmp_path / "rtl").glob("*.v"))
    text = "".join((tmp_path / name).read_text() for name in listed)
    assert result.top == "msh_chip_top"
    assert not re.search(r"module msh_(sram|rom)\b|\binitial\b|\$readmem|\] *\w+ *\[0:", text)
    roms = re.findall(r'INIT_FILE\("(rtl/roms/\w+\.hex)"\)', text)
    assert sorted(roms) == sorted(str(file.relative_to(tmp_path)) for file in (tmp_path / "rtl" / "roms").iterdir())
    for depth, width in re.findall(r"DEPTH\((\d+)\), .WIDTH\((\d+)\)", text):
        assert int(depth) >= 8 and int(width) % 8 == 0

    rtl = build_rtl(tiny, "msh_chip_top", drop_in=True)
    macros = replace(rtl.top, name="macros", verilog=MACROS.replace("FOLDER", str(tmp_path)))
    compiled = build(tiny).compiled
    good, simulator = good_run(compiled, 0, 4), build_simulator(compiled.machine, Rtl((macros, *rtl.modules)))
    assert simulate(simulator, compiled.machine, [good.image], MEMORY_TIMINGS["stress"])[0].memory == good.expected


def test_generated_files_are_accepted_by_all_tools_and_describe_the_chip(tiny, tmp_path):
    result = generate(tiny, tmp_path, top="chip")
    files = [file.name for file in result.sources]
    VERILATOR.get().run(["--lint-only", "-Wall", *files], tmp_path)
    assert ICARUS.get().run(["-g2005", "-Wall", "-o", "unused", *files], tmp_path) == ""
    YOSYS.get().run(["-q", "-e", ".", "-p", f"read_verilog {' '.join(files)}; hierarchy -check"], tmp_path)
    assert load_design(tmp_path / "chip.toml").choices == tiny.choices | {
        "model": str(tmp_path / "chip.model/Tiny Modèl.bin")
    }
    assert (tmp_path / "chip.model/Tiny Modèl.bin").read_bytes() == Path(tiny.model).read_bytes()
    assert re.search(r"head.logits +1 x 10 +logits = pick\(mac \* scratch", (tmp_path / "chip.lst").read_text())


def test_the_profile_shows_steps_units_and_a_timeline(tiny, kpugen, tmp_path):
    generate(tiny, tmp_path, top="chip")
    text = kpugen("run", "chip.toml", "--profile", COLUMNS="120").stdout
    for expected in (r"\d+ L1.mla.scores +\d", r"port reads +[\d.,]+ +\d+%", r"L0.kda +\|.*█.*\|", "RTL equals"):
        assert re.search(expected, text)
