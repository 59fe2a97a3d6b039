"""A program written by hand, which uses every engine, against the exact model."""

from dataclasses import replace

import numpy as np
import pytest

from kpugen.flows.generation import core_rtl
from kpugen.hw import ChipParams
from kpugen.hw.core.chip import STATUS_BAD_HEADER
from kpugen.hw.core.instructions import (
    FIRST_INSTRUCTION,
    MOST_UNFINISHED,
    NO_EXPERT,
    Blend,
    Element,
    Engine,
    Finish,
    Format,
    Index,
    Load,
    LoadWeights,
    Matrix,
    Op,
    Operand,
    Recur,
    Rows,
    Scalar,
    Source,
    Space,
    State,
    Store,
    Target,
    Vector,
    Weights,
)
from kpugen.hw.core.state_words import head_bytes
from kpugen.models.exact.core.program import execute, run_program
from kpugen.models.exact.core.storage import Storage, sparse_memory
from kpugen.sim.chip.memory import MEMORY_TIMINGS
from kpugen.sim.core.control_programs import program_image
from kpugen.sim.core.differences import first_difference
from kpugen.sim.core.simulation import SimulationError, powered, simulate
from kpugen.sim.core.simulator import build_simulator
from kpugen.sim.verilator import write_sources
from kpugen.toolchain.programs import YOSYS

STRESS, ANSWER, ALL_DONE = MEMORY_TIMINGS["stress"], 0xD0DE, (0,) * len(Engine)
ON_AXI = {"port_bytes": 64, "program_lines": 4, "banks": 2}
# The data lies above 4 GiB, and its parts are at odd offsets.
DATA, ROWS, NOISE, STATE, OUTPUT, DATA_BYTES = 5 << 30, 5, 6201, 9003, 9301, 16384
BASE, TOKENS, ROUND, WRITTEN, EXPERT, ROUTED, POSITION, POSITIONS, PICKED = range(1, 10)


class Listing(list):
    def add(self, instruction, *after):
        """Makes the instruction wait for the earlier ones at these steps, and returns its own."""
        waits = list(instruction.waits)
        for step in after:
            engine = self[step - FIRST_INSTRUCTION].engine
            waits[engine] = min(waits[engine], sum(each.engine == engine for each in self[step:]))
        self.append(replace(instruction, waits=tuple(waits)))
        return len(self)


def of_tokens(address, **fields):
    return Operand(source=Source.SCRATCH, address=address, index=Index.TOKEN, row_step=4, **fields)


def program(build, rounds=2):
    """Each round starts from what the one before has stored."""
    listing, constant = Listing(), Operand(source=Source.CONSTANT)
    add, (one, far_below) = listing.add, (build.floats.pack(*build.floats.nearest(x)) for x in (1, -1000))
    copy = Vector(a=of_tokens(0), b=constant, b_constant=one, c=Operand(), length=64, y=TOKENS)
    product = Matrix(
        weights=Weights.RING, inputs=64, outputs=32, y=TOKENS, activations=0, tile_step=4, result=48, row_step=4
    )

    def store(offset, rows, record_bytes, *after):
        fields = {"space": Space.SCRATCH, "address": rows, "step": 1, "record_bytes": record_bytes}
        return add(Store(x=WRITTEN, offset=offset, **fields), *after)

    for register, number in ((BASE, DATA), (WRITTEN, DATA + OUTPUT), (POSITION, 5), (POSITIONS, 6)):
        add(Scalar(op=Op.ADD, result=register, immediate=number))
    count = add(Load(x=BASE, space=Space.SCALAR, record_bytes=4))
    for row in (0, 24):
        add(Load(x=BASE, offset=ROWS + row * 128, space=Space.SCRATCH, record_bytes=24 * 128, address=row, step=1))
    add(LoadWeights(x=BASE, offset=NOISE, format=Format.INT4, group_order=1, panels=6, panel_words=2, keeps=True))
    add(Scalar(op=Op.READ, result=TOKENS), count)

    top = add(Scalar(op=Op.BRANCH_EQUAL, x=ROUND, target=len(listing) + 2 + bool(build.kda), waits=ALL_DONE))
    if build.kda:
        state = {"x": BASE, "offset": STATE, "space": Space.STATE, "record_bytes": head_bytes(build.kda)}
        add(Load(**state))
    add(LoadWeights(x=BASE, offset=NOISE + 7, format=Format.INT8, group_order=0, panels=16, panel_words=4))
    staged = add(replace(copy, target=Target.TOKEN_VECTORS, result=Rows(row_step=4)))
    scores = add(replace(product, format=Format.INT8, point=24), staged)
    kept = add(replace(product, weights=Weights.KEPT, outputs=12, point=20, result=52))
    pick = replace(copy, a=of_tokens(48), length=5, finish=Finish.PICK, point=16, target=Target.NOWHERE)
    add(pick, scores)
    picked = add(replace(pick, a=Operand(source=Source.PICKED), b_constant=far_below, c=of_tokens(48), rank=1))

    add(Scalar(op=Op.ADD, result=EXPERT), picked)
    search = add(Scalar(op=Op.NEXT_EXPERT, result=EXPERT, x=EXPERT, y=TOKENS, immediate=2))
    add(Scalar(op=Op.BRANCH_EQUAL, x=EXPERT, immediate=NO_EXPERT, target=search + 6))
    add(Scalar(op=Op.ROUTED, result=ROUTED))
    weighed = {"b": of_tokens(48, element=Element.REGISTER), "c": of_tokens(8), "w": EXPERT, "y": ROUTED}
    mixed = add(replace(copy, routed=True, result=Rows(address=8, index=Index.TOKEN, row_step=4), **weighed))
    add(Scalar(op=Op.ADD, result=EXPERT, x=EXPERT, immediate=1))
    add(Scalar(op=Op.BRANCH_EQUAL, target=search))

    cached = add(Load(x=BASE, offset=NOISE + 1, space=Space.CACHE, records=5, record_bytes=32, step=1))
    latest = replace(copy, a=of_tokens(8), length=32, y=0, tokens=1, finish=Finish.FIX, point=4, w=POSITION)
    entered = add(replace(latest, target=Target.WINDOW, result=Rows(row_step=1)))
    keys = replace(product, weights=Weights.KEYS, line_step=1, inputs=32, outputs=6, z=POSITIONS, result=64)
    attended = add(keys, cached, entered)
    store(0, 52, 48, kept)
    if build.kda:
        places = {"q": 8, "k": 12, "v": 48, "alpha": 40, "beta": 44, "result": 68, "row_step": 4}
        recurred = add(Recur(heads=1, y=TOKENS, z=ROUND, source=State.QUEUE, sink=State.QUEUE, **places), mixed)
        add(Store(**state))
        store(50, 68, 3 * 128, recurred)
    if build.attnres:
        blended = add(Blend(sources=3, y=TOKENS, first=8, query=32, result=56, row_step=4), mixed)
        store(450, 56, 3 * 128, blended)
    store(850, 65, 24, attended)
    stored = store(900, 8, 3 * 128, mixed)
    add(Load(x=WRITTEN, offset=900, space=Space.SCRATCH, record_bytes=3 * 128, step=1), stored)
    add(Scalar(op=Op.PICK, result=PICKED, x=ROUND))
    add(Store(x=WRITTEN, offset=1300, space=Space.SCALAR, record_bytes=4, z=PICKED))
    add(Scalar(op=Op.ADD, result=WRITTEN, x=WRITTEN, immediate=1400))
    add(Scalar(op=Op.ADD, result=ROUND, x=ROUND, immediate=1))
    add(Scalar(op=Op.BRANCH_BELOW, x=ROUND, immediate=rounds, target=top))
    add(Scalar(op=Op.END, immediate=ANSWER, waits=ALL_DONE))
    return tuple(listing)


def image(build, instructions=(), *, seed=0, tokens=3):
    random, data = np.random.default_rng(seed), np.zeros(DATA_BYTES, np.uint8)
    numbers = np.concatenate([random.uniform(-1, 1, 40 * 32), random.uniform(0.1, 0.9, 8 * 32)])
    words = np.array([build.floats.pack(*build.floats.nearest(x)) for x in numbers], "<u4")
    data[0], data[ROWS : ROWS + words.nbytes] = tokens, words.view(np.uint8)
    data[NOISE:STATE] = random.integers(256, size=STATE - NOISE)
    return {DATA: data} | ({0: program_image(build, instructions)} if instructions else {})


def exactly(build, segments):
    memory = sparse_memory(segments)
    assert run_program(build, memory) == ANSWER
    assert np.count_nonzero(memory[DATA + OUTPUT :]) > 500
    return memory[DATA:].tobytes()


@pytest.fixture(scope="module")
def core(small_build):
    return build_simulator(small_build(), core_rtl(small_build()))


def test_the_ports_are_those_of_a_chip(small_build):
    ports = {port.name: port.width for port in core_rtl(small_build()).top.ports}
    expected = {"clk": 1, "rst_n": 1}
    for stream in ChipParams().streams:
        widths = {"valid": 1, "ready": 1} | {field.name: field.width for field in stream.fields}
        expected |= {name: widths[key] for key, name in stream.port_names.items()}
    assert ports == expected


@pytest.mark.parametrize("seed", range(4))
def test_every_engine_agrees_with_the_exact_model(core, seed):
    segments = image(core.build, program(core.build), seed=seed, tokens=3 + seed % 2)
    run = simulate(core, segments, STRESS, seed)
    assert first_difference(core, segments, STRESS, seed) is None
    assert (run.answer, run.memory[DATA:].tobytes()) == (ANSWER, exactly(core.build, segments))


def test_the_timeline_has_each_command_and_each_watched_write(core):
    segments, heard = image(core.build, program(core.build)), []
    picks = [range(at, at + 4) for at in (DATA + OUTPUT + 1300, DATA + OUTPUT + 2700)]
    run = simulate(core, segments, STRESS, timeline=True, watch=picks, on_write=heard.append)
    commands = run.timeline
    issued = [
        each for each in execute(Storage(core.build, sparse_memory(segments))) if each.instruction.engine is not None
    ]
    assert commands[["engine", "step"]].tolist() == [(each.instruction.engine, each.place) for each in issued]
    assert set(commands["engine"]) == set(Engine)
    assert ((commands["dispatched"] < commands["valid"]) & (commands["valid"] <= commands["finished"])).all()
    assert (commands["activity"].sum(axis=1) == commands["finished"] + 1).all()
    assert commands["writes"].max() == run.writes
    assert all(sum(cycles) == run.cycles for cycles in run.activity.values())
    assert heard == list(run.watched)
    assert [each.address for each in heard] == [each.start for each in picks]
    assert commands[-1]["valid"] <= heard[-1].cycle <= commands[-1]["finished"]


def test_a_live_core_takes_another_program_after_a_refusal(core):
    first, second = (image(core.build, program(core.build, rounds), seed=rounds) for rounds in (2, 3))
    with powered(core, first, STRESS) as live:
        assert live.run().memory[DATA:].tobytes() == exactly(core.build, first)
        live.memory[15] ^= 1
        refused = live.run()
        assert (refused.answer, refused.writes) == (STATUS_BAD_HEADER, 0)
        for start, content in second.items():
            live.memory[start:][: len(content)] = np.frombuffer(content, np.uint8)
        assert live.run().memory[DATA:].tobytes() == exactly(core.build, second)


def test_a_missing_wait_is_traced_to_its_instruction(core):
    instructions = list(program(core.build))
    at = next(at for at, each in enumerate(instructions) if getattr(each, "finish", None) == Finish.PICK)
    written = {"target": Target.SCRATCH, "result": Rows(address=100, index=Index.TOKEN)}
    instructions[at] = replace(instructions[at], waits=(MOST_UNFINISHED,) * len(Engine), **written)
    difference = first_difference(core, image(core.build, instructions), STRESS)
    assert (difference.step, difference.instruction) == (at + FIRST_INSTRUCTION, instructions[at])


@pytest.mark.parametrize(
    ("instruction", "failure"),
    [
        (Load(offset=DATA % (1 << 32), space=Space.SCALAR, record_bytes=4), f"bad address {1 << 30}"),
        (Store(offset=DATA, space=Space.STATE, record_bytes=4), "hung; the sequencer was at step 2, store at 1"),
        (Scalar(op=Op.BRANCH_EQUAL, target=1), "hung"),
    ],
)
def test_a_run_that_goes_wrong_says_how(core, instruction, failure):
    with pytest.raises(SimulationError, match=failure):
        simulate(core, image(core.build, (instruction, Scalar(op=Op.END, waits=ALL_DONE))), STRESS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bus", "arithmetic", "has_rom", "changes"),
    [
        ("axi", "plain", False, ON_AXI),
        ("native", "heaps", True, {"program_lines": 0, "banks": 1, "queue_depths": (1,) * len(Engine)}),
        ("axi", "plain", True, {"program_lines": 0, "kda": None, "attnres": None, "vector_lanes": 32}),
    ],
)
def test_other_builds_agree_too(small_build, bus, arithmetic, has_rom, changes):
    build = small_build(**changes)
    build = replace(build, rom=program(build)) if has_rom else build
    simulator = build_simulator(build, core_rtl(build, bus, arithmetic), bus)
    for seed in range(3):
        segments = image(build, () if has_rom else program(build), seed=seed)
        assert first_difference(simulator, segments, STRESS, seed) is None
        with powered(simulator, segments, STRESS, seed) as live:
            for _ in range(2):
                run = live.run()
                assert (run.answer, run.memory[DATA:].tobytes()) == (ANSWER, exactly(build, segments))


@pytest.mark.slow
def test_on_axi_no_output_follows_an_input_within_a_cycle(small_build, tmp_path):
    files = " ".join(write_sources(core_rtl(small_build(**ON_AXI), "axi"), tmp_path))
    check = "select -assert-none i:s_* i:m_* %u %co*:-$dff,$memrd,$memwr_v2 o:* %i"
    YOSYS.get().run(["-q", "-p", f"read_verilog {files}; hierarchy -top core; proc; flatten; {check}"], tmp_path)
