"""The interlock of the core's sequencer and command queues, under any stalls, pulses and resets."""

from itertools import product

import pytest

from kpugen.hw.core.instructions import Engine
from kpugen.rtl_gen.core.control import sequencer
from kpugen.rtl_gen.core.control.command_queue import CommandQueue
from kpugen.rtl_gen.core.control.unit import Control, ControlParams
from kpugen.rtl_gen.verilog.export import export


def queue_of(proof, depth, *, leads=False, registered=False):
    queue = CommandQueue("engine", 2, depth, awaited=2, leads=leads, registered=registered)
    return proof(export(queue, "queue"), "command_queue", {"DEPTH": depth}, defines=("LEADS",) * leads)


@pytest.mark.parametrize(
    ("depth", "leads", "registered"),
    [
        pytest.param(*case, marks=() if case in [(2, False, False), (2, True, True)] else pytest.mark.slow)
        for case in product((1, 2, 3), (False, True), (False, True))
    ],
)
def test_a_command_is_offered_just_when_its_waits_are_over(proof, depth, leads, registered):
    queue_of(proof, depth, leads=leads, registered=registered).check()


def test_a_queue_that_counts_another_engines_pulses_is_refuted(proof):
    assert queue_of(proof, 2).refutes("queue", "finished[1]", "finished[0]")


@pytest.mark.slow
def test_a_queue_that_shows_the_wrong_command_is_refuted(proof):
    assert queue_of(proof, 3, leads=True, registered=True).refutes("queue", "has_second ?", "~has_second ?")


@pytest.fixture
def control(proof, small_build, monkeypatch):
    """The program cache is free, so it shows any instructions. An engine has at most three unfinished commands."""
    monkeypatch.setattr(sequencer, "MOST_UNFINISHED", 3)
    free = ("dut_program_cache", "dut_register_file", "dut_expert_search", "dut_sram_32x32")

    def of(pipeline, awaited):
        build = small_build(pipeline, queue_depths=(2,) * len(Engine))
        rtl, latencies = export(Control(ControlParams.of(build)), "dut", arithmetic="plain"), build.latencies
        parameters = {"AWAITED": int(awaited), "BYPASSES": 1 - latencies.hand_over_between(awaited, Engine.VECTOR)}
        return proof(rtl, "waits", parameters, ("LEADS",) * (latencies.leads[Engine.VECTOR] > 0), free=free)

    return of


@pytest.mark.slow
@pytest.mark.parametrize(("pipeline", "awaited"), [(1, Engine.MATRIX), (6, Engine.LOAD)])
def test_an_instruction_waits_for_just_the_commands_that_it_names(control, pipeline, awaited):
    control(pipeline, awaited).check()


@pytest.mark.slow
def test_a_count_of_unfinished_commands_that_wraps_is_refuted(control):
    assert control(1, Engine.MATRIX).refutes("dut_sequencer", "matrix_unfinished != 2'd3", "1'd1")
