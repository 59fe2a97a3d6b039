"""A run's cycles, from stepping through both programs at a few of its positions."""

from dataclasses import dataclass

import numpy as np

from ...compiler.compiler import Compiled
from ...hw.core.isa import Grows, Source
from ...hw.core.trace import BUSY_UNITS, Wait
from ...hw.formats.blocks import ceil_div
from ...networks.uniform import uniform
from .array import Array
from .fetch import FetchThread
from .port import MemoryTiming, Port
from .runs import Run, fetch_table
from .vector import VectorThread
from .writers import LogitWriter, StreamingWriter

# The status word's way out, and the answer's.
_ANSWER_CYCLES = 3
# Ten seconds' work, or so.
MOST_EVENTS = 5_000_000


@dataclass(frozen=True)
class Cycles:
    """Of a whole run. `spent` is the vector engine's, and adds up to `total`; `busy` is each unit's."""

    total: float
    first_token: float
    spent: dict[Wait, float]
    busy: dict[str, float]


def events(compiled: Compiled, run: Run) -> int:
    """At most how many rows, results and words of state a prediction steps through."""
    machine, samples = compiled.machine, np.array(list(run.samples()))
    results = sum(ceil_div(step.product.outputs, machine.mac.cols) for step in compiled.steps if step.product)
    if not machine.streams:
        return results * len(samples)
    heads = sum(i.repeats for i in machine.vector_program if i.a.source == Source.KDA)
    words = heads * machine.kda.words_per_head if machine.kda else 0
    return (results + words) * len(samples) + _rows(compiled, samples)


def predict_cycles(compiled: Compiled, run: Run, memory: MemoryTiming) -> Cycles:
    machine, samples = compiled.machine, run.samples()
    port, array = Port(memory), Array(machine)
    writer = (StreamingWriter if machine.streams else LogitWriter)(machine, port)
    table, experts = fetch_table(compiled, run), min(uniform(compiled.layout.network).experts.count, machine.logits)
    fetch = FetchThread(machine, table, [*samples, run.tokens][1:], experts, (port, writer, array))
    vector = VectorThread(machine, fetch, array, writer)

    def counts() -> list[float]:
        units = array.tiles, vector.kda_cycles, vector.mix_cycles, vector.cache_reads
        return [*vector.spent, *units, port.reads, writer.writes]

    so_far = [[0.0] * len(counts())]
    for position in samples:
        vector.run_position(compiled.order(position))
        so_far.append(counts())
    totals = (np.array(list(samples.values())) @ np.diff(so_far, axis=0)).tolist()
    spent = dict(zip(Wait, totals, strict=False))
    # Samples leave out a little of attention's growth, but the rows that are computed can be counted outright.
    spent[Wait.NOTHING] = _rows(compiled, np.arange(run.tokens))
    spent[Wait.MEMORY] += vector.finish() + _ANSWER_CYCLES - vector.now
    names = ("vector", *BUSY_UNITS, "cache", "port reads", "port writes")
    busy = dict[str, float](zip(names, (spent[Wait.NOTHING], *totals[len(Wait) :]), strict=True))
    # Each position's argmax, and the status.
    busy["port writes"] += run.tokens + 1
    return Cycles(sum(spent.values()), sum(so_far[1][: len(Wait)]), spent, busy)


def _rows(compiled: Compiled, positions: np.ndarray) -> int:
    """What the vector engine computes at these positions. A chip that keeps its cache has one window."""
    machine, windowed = compiled.machine, {index for window in compiled.windows for index in window}
    full, rest = np.divmod(positions + 1, machine.positions)
    windows, attended = int((full + (rest > 0)).sum()), int((positions + 1).sum())
    score_rows = int((full * ceil_div(machine.positions, machine.lanes) - -rest // machine.lanes).sum())
    total = 0
    for index, i in enumerate(machine.vector_program):
        rows = ceil_div(i.length, machine.lanes)
        if i.grows:
            total += score_rows * i.repeats if i.grows == Grows.LENGTH else attended * rows
        else:
            total += rows * i.repeats * (windows if index in windowed else len(positions))
    return total
