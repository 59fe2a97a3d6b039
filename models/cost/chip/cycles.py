"""A run's cycles, from stepping through both programs at a few of its positions."""

from dataclasses import dataclass

import numpy as np

from ....hw.trace import Wait
from ...mapping.compiler import Compiled
from .array import Array
from .fetch import FetchThread
from .port import MemoryTiming, Port
from .runs import Run, fetch_table
from .vector import VectorThread

# The status word's look-up and write, the end, and the answer.
_ANSWER_CYCLES = 6


@dataclass(frozen=True)
class Cycles:
    """Of a whole run. `spent` is the vector engine's, and adds up to `total`; `busy` is each unit's."""

    total: float
    first_token: float
    spent: dict[Wait, float]
    busy: dict[str, float]


def predict_cycles(compiled: Compiled, run: Run, memory: MemoryTiming) -> Cycles:
    machine, samples = compiled.machine, run.samples()
    port, array = Port(machine, memory), Array(machine)
    experts = min(compiled.layout.network.experts.count, machine.logits)
    fetch = FetchThread(machine, fetch_table(compiled, run), [*samples, run.tokens][1:], experts, port, array)
    vector = VectorThread(machine, fetch, array, port)

    def counts() -> list[float]:
        return [*vector.spent, array.tiles, vector.kda_cycles, vector.mix_cycles, vector.cache_reads, port.reads]

    so_far = [[0.0] * len(counts())]
    for position in samples:
        vector.run_position(position)
        so_far.append(counts())
    *waits, mac, kda, attnres, cache, reads = (np.array(list(samples.values())) @ np.diff(so_far, axis=0)).tolist()
    spent = dict(zip(Wait, waits, strict=True))
    spent[Wait.MEMORY] += vector.finish() + _ANSWER_CYCLES - vector.now
    writes = run.tokens * (machine.logits // port.words_per_write + 1) + 1
    busy = {"vector": spent[Wait.NOTHING], "mac": mac, "kda": kda, "attnres": attnres, "cache": cache}
    busy |= {"port reads": reads, "port writes": writes}
    return Cycles(sum(spent.values()), sum(so_far[1][: len(Wait)]), spent, busy)
