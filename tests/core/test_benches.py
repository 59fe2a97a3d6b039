"""The guards that end the bench of a faulty block."""

import asyncio
from random import Random

import pytest

from kpugen.sim.case import BenchError
from kpugen.sim.core import benches


class NeverDone(benches.Part):
    is_done = False

    def __init__(self, moves):
        self.moves = moves

    def sample(self):
        return self.moves


async def no_simulator(*_):
    pass


@pytest.mark.parametrize(("moves", "message"), [(False, "nothing moved.*NeverDone"), (True, "still busy after")])
def test_a_block_that_never_ends_has_hung(monkeypatch, moves, message):
    monkeypatch.setattr(benches, "half_cycle", no_simulator)
    with pytest.raises(BenchError, match=message):
        asyncio.run(benches.Bench(None, {}, Random(0), 1).run([NeverDone(moves)]))
