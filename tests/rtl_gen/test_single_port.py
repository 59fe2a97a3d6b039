"""Single-port macros, and the banks that let them stand in for one with two ports."""

import random

import pytest
from amaranth.sim import Simulator

from kpugen.flows.generation import build_rtl
from kpugen.hw import load_design
from kpugen.inputs.errors import ToolError
from kpugen.rtl_gen.common.banked import BankedSram
from kpugen.rtl_gen.common.sram import SinglePortSram
from kpugen.rtl_gen.verilog.export import export
from kpugen.sim.verilator import write_sources
from kpugen.toolchain.process import run_tool
from kpugen.toolchain.programs import ICARUS

BENCH = """
module bench;
  reg clk = 0, we = 1, re = 0;
  wire [7:0] rdata;
  top_sram1p_8x8 macro (.clk(clk), .we(we), .re(re), .addr(3'd5), .wdata(8'd77), .rdata(rdata));
  initial begin
    #1 clk = 1; #1 clk = 0; re = 1; we = WRITES_TOO;
    #1 clk = 1; #1 $display("read %0d", rdata);
  end
endmodule
"""


def simulate(block, bench):
    simulator = Simulator(block)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()


def test_the_verilog_model_fails_on_a_read_and_a_write_in_one_cycle(tmp_path):
    files, icarus = write_sources(export(BankedSram(16, 8), "top"), tmp_path), ICARUS.get()

    def run(writes_too):
        (tmp_path / "bench.v").write_text(BENCH.replace("WRITES_TOO", writes_too))
        icarus.run(["-s", "bench", "-o", "bench", *files, "bench.v"], tmp_path)
        return run_tool("vvp", [icarus.path.with_name("vvp"), "bench"], tmp_path)

    assert "read 77" in run("0")
    with pytest.raises(ToolError):
        run("1")


def test_so_does_the_amaranth_model():
    macro = SinglePortSram(8, 8)

    async def bench(context):
        context.set(macro.we, 1)
        context.set(macro.re, 1)
        await context.tick().repeat(2)

    with pytest.raises(AssertionError, match="read and written in one cycle"):
        simulate(macro, bench)


@pytest.mark.parametrize("in_order", [True, False])
def test_banks_act_as_one_memory_and_never_hold_up_reads_in_order(in_order):
    memory, rng, held_up = BankedSram(6, 8), random.Random(0), []

    async def bench(context):
        words, expected, address, place = [0] * 6, 0, 0, 0
        for _ in range(1000):
            context.set(memory.raddr, address)
            wants, writes, word = rng.random() < 0.8, rng.random() < 0.8, rng.randrange(256)
            reads = wants and context.get(memory.can_read)
            held_up.append(wants and not reads)
            for port, value in ((memory.re, reads), (memory.we, writes), (memory.waddr, place), (memory.wdata, word)):
                context.set(port, value)
            await context.tick()
            if reads:
                expected, address = words[address], (address + 1) % 6 if in_order else rng.randrange(6)
            if writes:
                words[place], place = word, (place + 1) % 6 if in_order else rng.randrange(6)
            assert context.get(memory.rdata) == expected

    simulate(memory, bench)
    assert any(held_up) != in_order


@pytest.mark.parametrize("words", ["kda key_dim=4 value_dim=4 lanes=1", "attnres width=4 lanes=1"])
def test_a_unit_has_only_the_macros_that_it_is_asked_for(words):
    rtl = build_rtl(load_design(*words.split(), "vector_bits=8", "memories.ports=1"))
    assert {module.macro_ports for module in rtl.modules if module.macro_bits} == {1}
