"""A run's cycles, from stepping through both programs at a few of its positions."""

from dataclasses import dataclass

import numpy as np

from ....hw.blocks import ceil_div
from ....hw.isa import Grows
from ....hw.machine import Machine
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
    # Samples leave out a little of attention's growth, but the rows that are computed can be counted outright.
    spent[Wait.NOTHING] = _computed_rows(machine, run.tokens)
    spent[Wait.MEMORY] += vector.finish() + _ANSWER_CYCLES - vector.now
    writes = run.tokens * (machine.logits // port.words_per_write + 1) + 1
    busy = {"vector": spent[Wait.NOTHING], "mac": mac, "kda": kda, "attnres": attnres, "cache": cache}
    busy |= {"port reads": reads, "port writes": writes}
    return Cycles(sum(spent.values()), sum(so_far[1][: len(Wait)]), spent, busy)


def _computed_rows(machine: Machine, tokens: int) -> int:
    growing_rows, total = sum(ceil_div(length, machine.lanes) for length in range(1, tokens + 1)), 0
    for i in machine.vector_program:
        if i.grows == Grows.LENGTH:
            total += growing_rows * i.repeats
        else:
            total += ceil_div(i.length, machine.lanes) * (tokens * (tokens + 1) // 2 if i.grows else tokens * i.repeats)
    return total
