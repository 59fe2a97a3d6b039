"""The cycle model against itself. The chips' tests hold it to the RTL."""

from dataclasses import replace

import pytest

from kpugen.compiler.images.job import Request
from kpugen.flows.chips.checkpoint_model import K3Model
from kpugen.flows.chips.model_files import open_k3
from kpugen.flows.chips.run_plans import Target
from kpugen.hw import load_design
from kpugen.hw.core.instructions import Engine
from kpugen.hw.core.latencies import MemoryTiming
from kpugen.hw.core.timeline import Activity
from kpugen.models.cost.playback.player import play
from kpugen.models.cost.playback.walk import uniform_picker, walk
from kpugen.networks.context import Context
from kpugen.networks.description import Layer
from kpugen.networks.layers.dense import Dense
from kpugen.networks.layers.kda import Kda
from kpugen.networks.layers.mla import Mla

TIMED, STRESS = MemoryTiming(24, 12, 0), MemoryTiming(48, 24, 5)


def one_wide_step(choices, tokens, kind=Kda, heads=16, head=None, **sizes):
    k3 = replace(open_k3("kimi-k3").network, **sizes)
    network = replace(
        k3, layers=(Layer(replace(k3.specs(kind)[0], heads=heads, **head or {}), Dense(512)),), vocabulary=512
    )
    target = Target(load_design("k3-serve", "dense=int4", *choices.split()), model=K3Model("wide", network, True))
    compiled = target.compiled
    job = target.model.job(compiled, None, [Request((1,) * tokens, context=Context(5, b"", b""))])
    ((memory, _),) = job.rehearse()
    return compiled.build, walk(compiled.build, compiled.program, memory, job.base, uniform_picker(1))


@pytest.mark.parametrize(
    ("choices", "tokens", "memory"),
    [("", 1, STRESS), ("port.bits=2048 kda.lanes=8", 24, TIMED), ("weights.prefetch_kib=1 step.tokens=1", 1, TIMED)],
    ids=["port-bound", "compute-bound", "latency-bound"],
)
def test_skipping_through_long_commands_keeps_their_time_and_their_beats(choices, tokens, memory):
    build, trace = one_wide_step(choices, tokens)
    quick, whole = (play(build, trace, memory, skips=skips) for skips in (True, False))
    assert quick.cycles == pytest.approx(whole.cycles, rel=0.005)
    assert (quick.reads, quick.writes) == (whole.reads, whole.writes)


@pytest.mark.parametrize(
    "choices",
    [
        "kda.lanes=1 state.kept_kib=16384 weights.prefetch_kib=1024 port.bits=128 step.sequences=1",
        "kda.lanes=8 mac.cols=64 port.bits=128 vector.lanes=4",
    ],
    ids=["a slow unit", "a shared port"],
)
def test_skipping_keeps_the_time_of_long_heads_beside_other_work_and_the_arrays_share(choices):
    build, trace = one_wide_step(choices, 3, hidden=1000)
    quick, whole = (play(build, trace, TIMED, skips=skips) for skips in (True, False))
    assert quick.cycles == pytest.approx(whole.cycles, rel=0.005)
    products = (each.timeline[each.timeline["engine"] == Engine.MATRIX] for each in (quick, whole))
    skipped, played = (each["activity"][-1, Activity.WORKING] for each in products)
    assert skipped == pytest.approx(played, rel=0.01)


def test_skipping_lets_the_array_use_up_a_large_rings_lead():
    build, trace = one_wide_step("port.bits=2048 weights.prefetch_kib=1024", 3, Mla, 4, hidden=5000)
    quick, whole = (play(build, trace, STRESS, skips=skips) for skips in (True, False))
    assert quick.cycles == pytest.approx(whole.cycles, rel=0.005)


def test_a_unit_with_a_very_long_column_still_stores_a_word_in_each_cycle():
    build, trace = one_wide_step("kda.lanes=1", 1, heads=1, head={"head_dim": 256}, hidden=64)
    timeline = play(build, trace, TIMED, skips=False).timeline
    (recur,) = timeline[timeline["engine"] == Engine.KDA]
    assert recur["finished"] - recur["valid"] == pytest.approx(256 * 256, rel=0.03)


def test_a_program_that_would_wait_for_ever_is_an_error():
    build, trace = one_wide_step("", 1)
    assert any(trace.program[at].engine == Engine.WEIGHTS for at in trace.indices)
    with pytest.raises(RuntimeError, match="waits for ever"):
        play(replace(build, ring_words=0), trace, TIMED)
