"""Whom the profile blames, on timelines that are written by hand."""

import numpy as np
import pytest

from kpugen.flows.runs.critical_path import critical_path
from kpugen.hw.core.instructions import MOST_UNFINISHED, Engine
from kpugen.hw.core.latencies import Latencies
from kpugen.hw.core.timeline import TIMELINE


def cycles_by_command(latencies, cycles, *commands):
    """A command is its engine, the cycles in which it is valid, taken and finished, and its waits by engine."""
    timeline, waits = np.zeros(len(commands), TIMELINE), np.full((len(commands), len(Engine)), MOST_UNFINISHED)
    for at, (*fields, own_waits) in enumerate(commands):
        timeline[["engine", "valid", "taken", "finished"]][at] = tuple(fields)
        waits[at, list(own_waits)] = list(own_waits.values())
    charged, _, starts, ends = critical_path(timeline, waits, cycles, latencies)
    return np.bincount(charged, ends - starts, len(commands)).tolist()


@pytest.mark.parametrize(("latencies", "start"), [(Latencies(bypasses=True), 9), (Latencies(), 10)])
@pytest.mark.parametrize("awaited", [Engine.ATTNRES, Engine.KDA])
def test_of_two_commands_that_finish_together_the_awaited_one_is_charged(latencies, start, awaited):
    mix, head = (Engine.ATTNRES, 0, 3, 9, {}), (Engine.KDA, 0, 8, 9, {})
    found = cycles_by_command(latencies, 15, mix, head, (Engine.VECTOR, start, 13, 14, {awaited: 0}))
    assert found == [start * (awaited == Engine.ATTNRES), start * (awaited == Engine.KDA), 15 - start]


def test_a_command_that_waits_for_its_own_engine_is_not_charged_to_a_bystander():
    earlier, bystander = (Engine.VECTOR, 0, 8, 11, {}), (Engine.KDA, 0, 2, 9, {})
    found = cycles_by_command(Latencies(bypasses=True), 15, earlier, bystander, (Engine.VECTOR, 9, 13, 14, {}))
    assert found == [9, 0, 6]
