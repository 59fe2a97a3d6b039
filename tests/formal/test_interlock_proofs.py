"""The interlock of the core's command queues, under any stalls, pulses and resets."""

from itertools import product

import pytest

from kpugen.rtl_gen.core.control.command_queue import CommandQueue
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
    assert not queue_of(proof, 2).with_fault("queue", "finished[1]", "finished[0]").holds()


@pytest.mark.slow
def test_a_queue_that_shows_the_wrong_command_is_refuted(proof):
    assert (
        not queue_of(proof, 3, leads=True, registered=True).with_fault("queue", "has_second ?", "~has_second ?").holds()
    )
