"""The interlock of the core's command queues, under any stalls, pulses and resets."""

import pytest

from kpugen.rtl_gen.core.control.command_queue import CommandQueue
from kpugen.rtl_gen.verilog.export import export


def queue_of(proof, depth):
    return proof(export(CommandQueue("queue", 2, depth, awaited=2), "queue"), "command_queue", {"DEPTH": depth})


@pytest.mark.parametrize("depth", [pytest.param(1, marks=pytest.mark.slow), 2, pytest.param(3, marks=pytest.mark.slow)])
def test_a_command_is_offered_just_when_its_waits_are_over(proof, depth):
    queue_of(proof, depth).check()


def test_a_queue_that_counts_another_engines_pulses_is_refuted(proof):
    assert not queue_of(proof, 2).with_fault("queue", "finished[1]", "finished[0]").holds()
