"""The core's memories and its port, under any requests, stalls and resets."""

import pytest
from amaranth import Module
from amaranth.lib import data

from kpugen.hw import KdaParams, MacParams
from kpugen.hw.core import sizes
from kpugen.hw.core.encoding import FieldWidths
from kpugen.hw.core.scratchpad import Access
from kpugen.rtl_gen.core import ports, scratchpad
from kpugen.rtl_gen.core.control import program_cache
from kpugen.rtl_gen.core.engines import Engines
from kpugen.rtl_gen.core.kda.states import StateMover
from kpugen.rtl_gen.core.top import build_core
from kpugen.rtl_gen.core.transfers.memory_port import MemoryPort
from kpugen.rtl_gen.core.transfers.weight_buffer import BufferShape, WeightBuffer
from kpugen.rtl_gen.verilog.export import export


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def banks(proof, monkeypatch):
    """Rows have two elements here, because Yosys takes long over whole ones."""
    monkeypatch.setattr(ports, "ROW", 2)
    for module in (ports, scratchpad):
        monkeypatch.setattr(module, "ROW_LAYOUT", data.ArrayLayout(ports.ELEMENT_BITS, 2))

    def of(macro_ports, bypasses=False):
        accesses = [Access.WRITE, Access.READ, Access.READ, Access.WRITE, Access.READ]
        block = scratchpad.Scratchpad(accesses, rows=16, banks=2, address_bits=4, ports=macro_ports, bypasses=bypasses)
        return proof(export(block, "dut"), "scratchpad", {"PORTS": macro_ports, "BYPASSES": int(bypasses)})

    return of


def memory_port(proof, pipelined):
    most = 6 if pipelined else 4
    port = MemoryPort(port_bytes=1, address_bits=2, has_program=True, pipelined=pipelined, reads_in_flight=most)
    return proof(export(port, "dut"), "memory_port", {"MOST": most, "CYCLES": 1 + pipelined})


def weight_buffer(proof, ring, macro_ports):
    shape = BufferShape(MacParams(rows=2, cols=1, weights="mxfp4"), ring, 2, macro_ports)
    block = WeightBuffer(shape, 3, lane_bytes=1, splits_scales=False)
    return proof(export(block, "dut"), "weight_buffer", {"RING": ring})


@pytest.fixture
def small_cache(proof, monkeypatch):
    """A line is two instructions here, each of which is a beat."""
    for module in (sizes, program_cache):
        monkeypatch.setattr(module, "PROGRAM_LINE", 2)
    monkeypatch.setattr(program_cache, "_PLACE_BITS", 1)
    monkeypatch.setattr(program_cache, "STEP_BITS", 4)

    def of(pipelined, macro_ports):
        options = {"lines": 2, "port_bytes": 1, "address_bits": 4, "memory_ports": macro_ports, "registered": pipelined}
        block = program_cache.ProgramCache(data.StructLayout({"byte": 8}), signature=b"\1", **options)
        return proof(export(block, "dut"), "program_cache")

    return of


def kda_states(proof, kept_words, macro_ports):
    kda = KdaParams(heads=1, key_dim=2, value_dim=2, lanes=1, state_bits=12, vector_bits=8, state="stream")
    mover = StateMover(kda, 2, kept_words, macro_ports, has_working_head=False, has_queues=False)
    return proof(export(mover, "dut"), "kda_states")


@pytest.fixture
def axi_chip(proof, small_build, monkeypatch):
    """The engines are free, so they need not be generated."""
    monkeypatch.setattr(Engines, "build", lambda _: Module())
    monkeypatch.setattr(Engines, "is_probed", True)
    build = small_build(port_bytes=1, widths=FieldWidths(address=8, count=12, wide=13))
    return proof(export(build_core(build, "axi"), "dut"), "axi_ending", free=("dut_engines",))


@pytest.mark.parametrize(("macro_ports", "bypasses"), [(1, False), slow(2, False), slow(2, True)])
def test_banks_serve_in_order_and_give_what_was_written(banks, macro_ports, bypasses):
    banks(macro_ports, bypasses).check()


@pytest.mark.parametrize("pipelined", [False, slow(True)])
def test_each_reply_goes_to_the_client_that_asked(proof, pipelined):
    memory_port(proof, pipelined).check()


@pytest.mark.parametrize(("ring", "macro_ports"), [(3, 1), slow(4, 2)])
def test_a_weight_stays_from_its_write_to_its_release(proof, ring, macro_ports):
    weight_buffer(proof, ring, macro_ports).check()


@pytest.mark.slow
@pytest.mark.parametrize(("pipelined", "macro_ports"), [(False, 2), (True, 1)])
def test_the_program_cache_shows_what_memory_holds(small_cache, pipelined, macro_ports):
    small_cache(pipelined, macro_ports).check()


@pytest.mark.slow
@pytest.mark.parametrize(("kept_words", "macro_ports"), [(4, 2), (34, 1)])
def test_kda_state_is_read_only_after_its_write(proof, kept_words, macro_ports):
    kda_states(proof, kept_words, macro_ports).check()


@pytest.mark.slow
def test_a_run_on_axi_ends_after_its_last_response(axi_chip):
    axi_chip.check()


@pytest.mark.slow
def test_a_position_whose_write_failed_must_not_count(axi_chip):
    assert axi_chip.refutes("dut_core", "ends_position = mem_req_valid_and &", "ends_position = run_rst_held &")


def test_a_bank_that_serves_two_ports_is_refuted(banks):
    assert banks(1).refutes("dut_bank_arbiter", "wins2 = valid_2 & is_first2", "wins2 = valid_2")


@pytest.mark.slow
def test_memories_that_skip_a_wait_are_refuted(proof, small_cache, axi_chip):
    refuted = {
        "kept turn": memory_port(proof, False).refutes("dut", "else waiting <= turn", "else waiting <= 4'd0"),
        "arrival": weight_buffer(proof, 3, 1).refutes("dut", "weights_address < ", "weights_address <= "),
        "line's beats": small_cache(False, 2).refutes(
            "dut", "is_accepted & (following[1] ? filled1 : filled0)", "is_accepted"
        ),
        "earlier pass": kda_states(proof, 4, 2).refutes("dut", "on_the_way != 3'd4", "1'd1"),
        "responses": axi_chip.refutes("dut_control", " & (~bus_open)", ""),
    }
    assert refuted == dict.fromkeys(refuted, True)
