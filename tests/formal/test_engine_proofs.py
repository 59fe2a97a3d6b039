"""The core's engines between their queues and their memories, under any stalls, permits and resets."""

from dataclasses import replace

import pytest

from kpugen.hw import KdaParams, MacParams
from kpugen.hw.core import build as builds
from kpugen.hw.core.encoding import FieldWidths
from kpugen.hw.core.instructions import Engine, Format, LoadWeights, Space, Target, Weights
from kpugen.hw.core.latencies import is_pipelined
from kpugen.hw.formats.floats import FloatFormat
from kpugen.hw.units.attnres import CoreAttnResParams
from kpugen.hw.units.mac_stages import CoreMacParams
from kpugen.rtl_gen.core.engine_blocks import engine_block
from kpugen.rtl_gen.core.transfers import reading, store_engine
from kpugen.rtl_gen.core.transfers.load_engine import LoadEngine
from kpugen.rtl_gen.core.transfers.weight_engine import WeightEngine
from kpugen.rtl_gen.verilog.export import export

WIDTHS = FieldWidths(address=2, count=6, wide=4)
KDA = KdaParams(heads=1, key_dim=2, value_dim=2, lanes=1, state_bits=12, vector_bits=8, state="stream")
# Modules whose results no claim depends on.
FREE = "multiply_add fixed_lane function_lane vector_summer vector_largest column row_rounder attnres".split()  # noqa: SIM905


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(autouse=True)
def short_queues(monkeypatch):
    """The solver's time grows steeply with their depths."""
    monkeypatch.setattr(store_engine, "STORE_QUEUE_DEPTH", 2)
    monkeypatch.setattr(reading, "COMMANDS_AWAITED", 2)
    monkeypatch.setattr(builds, "STATE_QUEUE_WORDS", 2)


def engine_proof(proof, engine, harness, parameters, fields, *, defines=()):
    """A command's `fields` are numbers or Verilog, or None if the harness drives them. The others are zero."""
    rtl = export(engine, "dut", arithmetic="plain")
    names = [port.name for port in rtl.top.ports]
    values = {name: 0 for name in names if name.startswith("commands_")} | {"commands_valid": None}
    values |= {"commands_ready": None} | {f"commands_{name}": value for name, value in fields.items()}
    included = "".join(f"assign {name} = {value};\n" for name, value in values.items() if value is not None)
    defines = (*defines, *["LEADS"] * ("permits_valid" in names))
    free = tuple(f"dut_{name}" for name in FREE)
    return proof(rtl, harness, parameters, defines, included=included, free=free)


def vector(proof, small_build, pipeline, lanes):
    build = small_build(pipeline, vector_lanes=lanes, widths=WIDTHS, tokens=1, window_lines=0)
    engine = engine_block(build, Engine.VECTOR)
    lane = 1 + engine.params.schedules.main.stage_of("lane_product_rows")
    timing = {"WRITE": build.latencies.vector_write, "LANE": lane, "BYPASSES": int(build.latencies.bypasses)}
    fields = dict.fromkeys(("a", "b", "result", "first_index", "finish"))
    fields |= {"target": Target.SCRATCH, "length": 1, "repeats": 1, "tokens": 1}
    return engine_proof(proof, engine, "vector_hazards", timing, fields)


def matrix(proof, small_build, pipeline):
    mac = CoreMacParams(rows=32, cols=1, weights="mxfp4", activations="int8", output_bits=8)
    build = small_build(pipeline, mac=mac, widths=WIDTHS, window_lines=0)
    fields = {"weights": Weights.KEPT, "result": "command", "heads": 1, "inputs": 1, "outputs": 1, "vectors": 1}
    timing = {"CYCLES": build.latencies.matrix_write + build.mac.latency - 1}
    # Twelve are more than the engine can hold, but a pipelined one's proof would take long.
    timing["UNFINISHED"] = 3 if is_pipelined(pipeline) else 12
    return engine_proof(proof, engine_block(build, Engine.MATRIX), "products", timing, fields)


def blend(proof, small_build, pipeline):
    build = small_build(pipeline, attnres=CoreAttnResParams(width=2, sources=2, lanes=1, vector_bits=8), widths=WIDTHS)
    fields = {"sources": "1 + command[0]", "opens": "command[1]", "closes": 1, "y": 1}
    return engine_proof(proof, engine_block(build, Engine.ATTNRES), "blend", {}, fields)


def stores(proof, small_build, pipeline, posted):
    sizes = {"spaces": (), "widths": WIDTHS, "port_bytes": 4, "cache_passes": 2, "kda": None}
    engine = store_engine.StoreEngine(posted_writes=posted, pipelined=is_pipelined(pipeline), **sizes)
    fields = {"space": Space.SCALAR, "records": 1, "record_bytes": 4, "z": "command", "ends_position": "command"}
    timing = {"CYCLES": small_build(pipeline).latencies.store_write}
    return engine_proof(proof, engine, "stores", timing, fields, defines=["POSTED"] * posted)


def weight_loads(proof):
    sizes = {"widths": WIDTHS, "port_bytes": 2, "ring_words": 3, "kept_words": 0}
    mac = MacParams(rows=4, cols=1, weights="mxfp4")
    engine = WeightEngine(loader=LoadWeights, mac=mac, **sizes)
    fields = {"x": "command[1]", "format": Format.MXFP4, "panels": 1, "panel_words": "1 + command[0]"}
    return engine_proof(proof, engine, "weight_loads", {}, fields)


def state_loads(proof):
    sizes = {"widths": WIDTHS, "port_bytes": 2, "floats": FloatFormat(18), "cache_passes": 2, "kda": KDA}
    engine = LoadEngine(spaces=(Space.STATE,), **sizes)
    fields = {"x": "command", "space": Space.STATE, "records": 1, "record_bytes": 3}
    return replace(engine_proof(proof, engine, "state_loads", {}, fields), steps=18)


@pytest.mark.parametrize(("pipeline", "lanes"), [slow(1, 32), (3, 4), slow(3, 32)])
def test_a_vector_operand_is_the_latest_result(proof, small_build, pipeline, lanes):
    vector(proof, small_build, pipeline, lanes).check()


@pytest.mark.slow
@pytest.mark.parametrize("pipeline", [1, 3, 4])
def test_each_product_is_read_under_its_permit_and_written_to_its_own_row(proof, small_build, pipeline):
    matrix(proof, small_build, pipeline).check()


@pytest.mark.slow
@pytest.mark.parametrize("pipeline", [1, 3, 6])
def test_a_mix_is_read_under_its_permit_and_only_while_it_has_room(proof, small_build, pipeline):
    blend(proof, small_build, pipeline).check()


@pytest.mark.parametrize(("pipeline", "posted"), [(3, False), slow(6, True)])
def test_a_store_finishes_after_its_write(proof, small_build, pipeline, posted):
    stores(proof, small_build, pipeline, posted).check()


@pytest.mark.slow
def test_loads_of_weights_overwrite_no_word_of_the_ring(proof):
    weight_loads(proof).check()


@pytest.mark.slow
def test_loads_of_state_ask_only_for_what_has_room(proof):
    state_loads(proof).check()


def test_a_read_that_passes_an_earlier_write_is_refuted(proof, small_build):
    assert vector(proof, small_build, 3, 4).refutes("dut_vector_issue", "offered & (~is_early)", "offered")


@pytest.mark.slow
def test_engines_that_skip_a_wait_are_refuted(proof, small_build):
    refuted = {
        "permit": matrix(proof, small_build, 4).refutes("dut", " & permits_valid", ""),
        "posted write": stores(proof, small_build, 6, True).refutes("dut", "(|posted) & ", "(|posted) | 1'd0 & "),
        "ring's room": weight_loads(proof).refutes("dut_word_loader", "(|fill_room)", "1'd1"),
        "state's room": state_loads(proof).refutes("dut", "reserved != 2'd2", "1'd1"),
        "rounded beats": blend(proof, small_build, 3).refutes("dut", "beats_filled[1] & landed", "1'd0"),
    }
    assert refuted == dict.fromkeys(refuted, True)
