"""Memories built from a user's list of macro sizes."""

import json
import re
from random import Random

import pytest
from amaranth.hdl import Fragment
from amaranth.sim import Simulator

from kpugen.cli import main
from kpugen.flows import synthesize, verify
from kpugen.hw import InputError, load_design
from kpugen.hw.technology.tiling import MacroSize, read_macro_set
from kpugen.rtl_gen.common.sram import SinglePortSram, Sram
from kpugen.rtl_gen.common.tiling import substitute
from kpugen.rtl_gen.verilog.export import export
from kpugen.sim.verilator import write_sources
from kpugen.toolchain.process import run_tool
from kpugen.toolchain.programs import ICARUS

KDA = "kda heads=3 key_dim=2 value_dim=4 lanes=2 state_bits=12 vector_bits=8"


@pytest.mark.parametrize("strobes", [False, True])
@pytest.mark.parametrize("kind", [Sram, SinglePortSram])
@pytest.mark.parametrize(
    ("sizes", "below"), [("8x16", 0), ("6x11 32x8", 0), ("4x24:bytes 24x16:1rw:bytes", 0), ("64x64", 0), ("8x8", 1000)]
)
def test_a_substitute_behaves_as_a_list_of_words(kind, strobes, sizes, below):
    Fragment.get(original := kind(21, 40, strobes=strobes), None)  # or Amaranth warns that it is never used
    memory, random = substitute(original, read_macro_set(sizes, below)), Random(0)

    async def bench(context):
        words, shown = [bytearray(5) for _ in range(21)], bytes(5)
        for cycle in range(400):
            write_at, read_at, marks = (
                random.randrange(21),
                random.randrange(21),
                random.getrandbits(5) if strobes else 31,
            )
            writes, reads, data = random.getrandbits(1), random.getrandbits(1), random.randbytes(5)
            if kind is SinglePortSram or cycle % 4 == 0:
                read_at, writes = write_at, writes and (kind is Sram or not reads)
            values = {
                "we": writes,
                "re": reads,
                "waddr": write_at,
                "raddr": read_at,
                "wdata": int.from_bytes(data, "little"),
            }
            for name, value in (values | ({"wstrb": marks} if strobes else {})).items():
                context.set(memory.port(name), value)
            await context.tick()
            shown = bytes(words[read_at]) if reads else shown
            for lane in (lane for lane in range(5) if writes and marks >> lane & 1):
                words[write_at][lane] = data[lane]
            assert context.get(memory.rdata) == int.from_bytes(shown, "little")

    simulator = Simulator(memory)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


@pytest.mark.parametrize(("width", "expected"), [(8, "22"), (16, "1122")])
@pytest.mark.parametrize("kind", [Sram, SinglePortSram])
def test_a_macros_model_writes_only_the_marked_bytes(tmp_path, kind, width, expected):
    Fragment.get(macro := kind(16, width, strobes=True), None)
    (file,), icarus = write_sources(export(macro, "ram"), tmp_path), ICARUS.get()
    (tmp_path / "bench.sv").write_text(f"""module bench;
        reg clk = 0, we = 1, re = 0;
        reg [3:0] addr = 5, waddr = 5, raddr = 5;
        reg [{width // 8 - 1}:0] wstrb = '1;
        reg [{width - 1}:0] wdata = 'h1111;
        wire [{width - 1}:0] rdata;
        ram ram (.*);
        always #1 clk = !clk;
        initial begin
          #2 wstrb = 1; wdata = 'h2222;
          #2 wstrb = 0; wdata = 'h3333;
          #2 we = 0; re = 1;
          #2 $display("%h", rdata); $finish;
        end
        endmodule""")
    icarus.run(["-g2012", "-o", "bench", file, "bench.sv"], tmp_path)
    assert run_tool("vvp", ["vvp", "bench"], tmp_path, env=icarus.env).split()[0] == expected


def test_strips_mix_sizes_to_waste_the_least():
    macros = read_macro_set(["256 × 32, 64X8", "256x32:1rw;"])
    assert [str(strip.size) for strip in sorted(macros.strips(MacroSize(256, 72)))] == ["64x8", "256x32", "256x32"]
    assert [str(strip.size) for strip in macros.strips(MacroSize(200, 32, ports=1))] == ["256x32:1rw"]
    assert [strip.bits for strip in macros.strips(MacroSize(256, 32, has_strobes=True))] == [8] * 4


@pytest.mark.parametrize(
    ("sizes", "below", "message"),
    [
        *((sizes, None, "not a macro size") for sizes in ("", "256", "1kx32", "256x32:2rw", "1,024x32")),
        *((sizes, None, "out of range") for sizes in ("1x32", "256x4", "256x12:bytes")),
        ("256x32", -1, "out of range"),
        (None, 64, "add --macros"),
    ],
)
def test_bad_sizes_are_refused(sizes, below, message):
    with pytest.raises(InputError, match=message):
        read_macro_set(sizes, below)


def test_a_two_port_memory_needs_a_two_port_macro(kpugen):
    done = kpugen("generate", *KDA.split(), "--macros", "64x32:1rw", "--flip-flops-below", "0")
    assert done.returncode == 2 and "all the macros have one port" in done.stderr and "never used" not in done.stderr


def test_a_unit_has_only_the_given_macros_and_the_same_bits(tmp_path, capsys):
    options = ["--macros", "8x16,32x64,5x9", "--flip-flops-below", "0"]
    assert main(["generate", *KDA.split(), *options, "-o", str(tmp_path), "--top", "dut", "--json"]) == 0
    tiling = json.loads(capsys.readouterr().out)["tiling"]
    listed = json.loads((tmp_path / "dut.memories.json").read_text())["memories"]
    assert {(each["depth"], each["width"]) for each in listed} <= {(8, 16), (32, 64), (5, 9)}
    held = sum(each["depth"] * each["width"] * len(each["instances"]) for each in listed)
    # The state is 12 words of 2 × 12 + 10 bits, rounded up to bytes.
    assert (tiling["macro_bits"], tiling["wasted_bits"]) == (held, held - 12 * 40)
    assert main(["verify", str(tmp_path / "dut.toml"), *options, "--sim", "icarus", "--filter", "clear_save"]) == 0
    shown = capsys.readouterr().out
    assert f"Tiling wastes {held - 480} of" in shown and "Not checked" not in shown


@pytest.mark.slow
def test_small_memories_map_to_flip_flops():
    design = load_design(*KDA.split())
    plain, tiled = synthesize(design), synthesize(design, macros="256x32", power=True)
    assert not tiled.macros and tiled.tiling.bits_in_gates == 480
    assert tiled.area_um2.logic - plain.area_um2.logic > 480 * 4.522


@pytest.mark.slow
def test_a_chip_has_the_same_bits_in_tiles_and_flip_flops(tiny):
    result = verify(tiny, macros="32x16 128x64 20x24:bytes", only="prompt_then_greedy")
    forms = {re.sub(".*_in_", "", each.module) for each in result.tiling.memories}
    assert result.passed and forms == {"tiles", "flip_flops"}
