"""Chips for other models and ports, and what a chip does with bad images."""

import json
import re
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kpugen.flows import generate, run, verify
from kpugen.flows.chip_cases import bad_token_run, good_run, model_cases, with_image
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.generation import build_rtl, chip_rtl
from kpugen.flows.generation.generated_folders import folder_of
from kpugen.hw import ChipParams, load_design
from kpugen.hw.rtl import Rtl, RtlModule
from kpugen.networks.nano import NanoShape, NanoSizes, seeded_workload
from kpugen.networks.nano_image import (
    HEADER_WORDS,
    read_header,
    read_outputs,
    with_header_word,
    with_outputs,
    write_image,
)
from kpugen.sim.chip.memory import MEMORY_TIMINGS
from kpugen.sim.chip.runner import run_chip_cases
from kpugen.sim.core.simulation import powered, simulate
from kpugen.sim.core.simulator import build_simulator
from kpugen.toolchain.programs import ICARUS, VERILATOR, YOSYS

FOUR_LAYERS = NanoShape(NanoSizes(4, 128, 3, 24, 8, 20, 48, 4, 16, 4, 12, 5, 2, 24, 2, 200, 24), 0b1100, group=64)

# The benchmark's memory macro, as its rules describe it.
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


@pytest.mark.slow
def test_a_chip_with_a_bypass_runs_on_single_ports(tiny):
    assert run(tiny.replace(pipeline=2, memories_ports=1), memory="stress").passed


@pytest.mark.slow
def test_kept_experts_and_a_kept_embedding_start_afresh_in_each_run(build, tmp_path):
    shape = NanoShape(NanoSizes(3, 32, 1, 4, 2, 6, 8, 2, 2, 4, 5, 3, 1, 4, 1, 128, 12), mla_mask=0b010)
    (model := tmp_path / "model.bin").write_bytes(write_image(seeded_workload(5, 12, shape)))
    sizes = {"mac_cols": 2, "kda_lanes": 1, "attnres_lanes": 1, "vector_bits": 20, "pipeline": 12, "memories_ports": 1}
    chip = build(ChipParams(model=str(model), **sizes))
    assert chip.compiled.placement.keeps_embedding and chip.compiled.placement.pool_words
    # The short runs end while experts are still on their way.
    runs = good_run(chip, 1, 1), good_run(chip, 2, 12, 4), bad_token_run(chip, 3, 0, 128), good_run(chip, 4, 2)
    simulator = build_simulator(chip.compiled.build, rtl=chip_rtl(chip.compiled, arithmetic="plain"))
    with powered(simulator, {0: runs[1].image}, MEMORY_TIMINGS["slow-stress"]) as core:
        for each in runs:
            core.memory[: len(each.image)] = np.frombuffer(each.image, np.uint8)
            assert (core.run().answer, core.memory[: len(each.image)].tobytes() == each.expected) == (0xD0DE, True)


def test_every_bad_header_word_and_token_gives_a_status_and_the_next_run_is_good(tiny, build):
    chip = build(tiny)
    good = good_run(chip, 3, 6, prompt=5)
    header = dict(zip(HEADER_WORDS, struct.unpack_from(f"<{len(HEADER_WORDS)}I", good.image), strict=True))
    free = ("status_address", "scratch_address", "scratch_bytes", "prompt_length")
    bad = [
        with_header_word(good.image, word, each)
        for word in header
        if word not in free
        for each in (0, header[word] + 1)
    ]
    for count in (0, chip.network.max_positions + 1, 2**32 - 1):
        bad.append(with_header_word(with_header_word(good.image, "tokens", count), "tokens_again", count))
    status = slice(header["status_address"], header["status_address"] + 4)
    runs = [(image, image[: status.start] + struct.pack("<I", 0xBAD00001) + image[status.stop :]) for image in bad]
    for position, token in ((0, 10), (3, 2**32 - 1), (4, 1 << 16)):
        stopped = bad_token_run(chip, 4, position, token)
        assert stopped.status == 0xBAD00002
        assert read_outputs(stopped.image, stopped.expected)[0].any(axis=1).tolist() == [*[True] * position, False]
        runs.append((stopped.image, stopped.expected))
    simulator = build_simulator(chip.compiled.build, rtl=chip_rtl(chip.compiled, arithmetic="plain"))
    with powered(simulator, {0: good.image}, MEMORY_TIMINGS["stress"]) as core:
        for image, expected in (*runs, *[(good.image, good.expected)] * 2):
            core.memory[: len(image)] = np.frombuffer(image, np.uint8)
            assert (core.run().answer, core.memory[: len(image)].tobytes() == expected) == (0xD0DE, True)


@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
def test_memory_with_no_image_is_left_alone(tiny, build, byte):
    got = build(tiny)(byte * 4096)
    assert (got.writes, got.answer) == (0, 0xBAD00001)


def test_arrays_may_lie_anywhere_and_ids_after_the_prompt_are_ignored(tiny, build):
    chip = build(tiny)
    good = good_run(chip, 8, 7, prompt=3)
    header, image = read_header(good.image)[1], bytearray(good.image)
    for index in reversed(range(header.descriptors)):
        entry = header.descriptor_address + 16 * index + 4
        address, size = struct.unpack_from("<2I", image, entry)
        struct.pack_into("<I", image, entry, len(image))
        image += image[address : address + size].ljust(size + 16 - size % 16, b"\xa5")
        image[address : address + size] = b"\xff" * size
    image[header.token_address + 12 : header.token_address + 28] = b"\xff" * 16
    got = chip(bytes(image))
    assert got.memory.tobytes() == with_outputs(bytes(image), *read_outputs(good.image, good.expected))


def test_weights_at_their_limits_saturate_alike_in_rtl_and_model(tiny, build):
    chip, rng, workloads = build(tiny), np.random.default_rng(0), []
    for choices in ([-32768, 32767], [0], [0, 1, -1], [32767], range(-32768, 32768), [0, 0, 0, 32767]):
        usual = seeded_workload(len(workloads), 8, chip.model.shape)
        wild = {
            name: rng.choice(choices, array.shape).astype(array.dtype) if array.itemsize == 2 else array
            for name, array in usual.arrays.items()
        }
        workloads.append(replace(usual, arrays=wild))
    for image in map(write_image, workloads):
        assert chip(image).memory.tobytes() == with_image(chip, good_run(chip, 0, 1), image).expected


def test_a_difference_is_traced_to_its_instruction(tiny, monkeypatch):
    def with_another_decay_floor(target):
        """For the exact model alone: the RTL is made from `built`."""
        compiled, program = target.built, list(target.built.program)
        at = next(at for at, line in enumerate(compiled.lines) if line.name == "L0.kda.decay")
        program[at] = replace(program[at], b_constant=program[at].b_constant + 20_000)
        return replace(compiled, build=replace(compiled.build, rom=tuple(program)))

    monkeypatch.setattr(Target, "compiled", property(with_another_decay_floor))
    result = run(tiny)
    assert not result.passed
    assert re.match(r"L0.kda.decay, instruction \d+ and command \d+ of the run, wrote other results", result.difference)


def test_the_cocotb_bench_passes_and_can_fail(tiny):
    result = verify(tiny, seed=2)
    assert [case.failure for case in result.cases] == [None] * 5

    case = model_cases(Target(tiny), 0)[1]
    (good,) = case.runs
    wrong = bytearray(good.expected)
    wrong[read_header(good.image)[1].logits_address + 4 * (10 + 7)] ^= 1
    cases = [replace(case, runs=(replace(good, expected=bytes(wrong)),))]
    (failed,) = run_chip_cases(build_rtl(tiny), tiny, cases)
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
    for depth, width in re.findall(r"DEPTH\((\d+)\), .WIDTH\((\d+)\)", text):
        assert int(depth) >= 8 and int(width) % 8 == 0

    rtl, home = build_rtl(tiny, "msh_chip_top", drop_in=True), folder_of(tmp_path / "msh_chip_top.toml")
    assert home.changed_files(tiny, rtl) == ()
    result.sources[0].write_text("edited")
    assert home.changed_files(tiny, rtl) == (result.sources[0],)
    macros = RtlModule("msh_sram", MACROS, ports=(), children=())
    chip = build(tiny)
    good, simulator = good_run(chip, 0, 4), build_simulator(chip.compiled.build, rtl=Rtl((macros, *rtl.modules)))
    assert simulate(simulator, {0: good.image}, MEMORY_TIMINGS["stress"]).memory.tobytes() == good.expected


@pytest.mark.slow
@pytest.mark.parametrize("drop_in", [False, True])
def test_verify_runs_a_chips_folder_as_it_is(tiny, tmp_path, drop_in):
    top = generate(tiny, tmp_path, drop_in=drop_in, bench=False).sources[-1]
    (tmp_path / "macros.sv").write_text(MACROS)
    file_list = top.with_name("filelist.f")
    file_list.write_text("macros.sv\n" + file_list.read_text())
    assert verify(tiny, rtl=tmp_path, simulator="icarus", only="bad_headers").passed

    top.write_text(re.sub(r"(assign mem_req_valid =) [^;]*", r"\1 1'b1", top.read_text()))
    options = {"simulator": "icarus", "only": "idle_after_reset"}
    assert not verify(tiny, rtl=top.parent, **options).passed
    generated_anew = verify(tmp_path / f"{top.stem}.toml", **options)
    assert generated_anew.passed and generated_anew.unchecked_files == (top, file_list)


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
    assert re.search(r"head.argmax +vector .*finish=pick .*length=10", (tmp_path / "chip.lst").read_text())


def test_the_profile_shows_steps_units_and_a_timeline(tiny, kpugen, tmp_path):
    generate(tiny, tmp_path, top="chip")
    text = kpugen("run", "chip.toml", "--profile", COLUMNS="120").stdout
    for expected in (
        r"L1.mla +\d",
        r"Utilization: vector \d+%, .* port \d+%. The busiest",
        r"L0.kda +\|.*█.*\|",
        "RTL equals",
    ):
        assert re.search(expected, text)
