"""How a core of ours works through a pass. This is modelled from the core's design, and not checked against RTL.

A step takes up to `step_tokens` tokens. In it each weight, each distinct expert, and each sequence's state and cache
are read once. `array_batch` vectors share a tile in a cycle, and a tile takes a pass for every 4 bits. Attention runs
on the array, with the cache for weights and the heads' queries for vectors. The recurrence goes token by token.

A GPU is the case of a step without a limit and a batch of one, so the same functions serve it.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...hw.formats.blocks import ceil_div
from ...networks.census import STATE_OPERATIONS
from .passes import Pass
from .points import Points, Values

PASS_BITS = 4
# A score is compared, exponentiated and scaled, each a multiply-add's time on a vector lane.
SOFTMAX_OPERATIONS = 6


@dataclass(frozen=True, kw_only=True)
class Core:
    """What a design does in a cycle, and its cost on Nangate45 at 100 MHz. `multiply_adds` are with 4-bit weights.

    `state_bits` is what an element of state takes in memory, with its share of exponents and padding.
    `matrix_watts` and `vector_watts` are what the array with its feed, or the other units, add to `idle_watts`.
    """

    multiply_adds: int
    array_batch: int
    step_tokens: int
    step_sequences: int
    state_lanes: int
    state_bits: int
    vector_lanes: int
    port_bytes: float
    logic_um2: float
    macro_um2: float
    leakage_watts: float
    idle_watts: float
    matrix_watts: float
    vector_watts: float

    def rates(self, cycles_per_s: float) -> dict[str, float]:
        """Operations in a second, by `Hardware`'s names."""
        array = 2 * cycles_per_s * self.multiply_adds
        return {
            "fp4_rate": array,
            "mixed_rate": array,
            "byte_rate": array / 2,
            "wide_rate": array / 4,
            "state_rate": STATE_OPERATIONS * cycles_per_s * self.state_lanes,
            "vector_rate": 2 * cycles_per_s * self.vector_lanes,
        }


def cache_passes(bits: int) -> int:
    return ceil_div(bits, PASS_BITS)


def in_steps(points: Points, whole: Pass) -> tuple[Values, Pass]:
    """How many equal steps a pass takes, and one of them. A sequence's tokens stay together if they fit a step."""
    hardware, rounded = points.hardware, (lambda count: count) if whole.ideal else np.ceil
    cuts = rounded(np.maximum(1, whole.tokens / hardware.step_tokens))
    room = hardware.step_tokens * cuts / whole.tokens
    room = np.minimum(hardware.step_sequences, room if whole.ideal else np.floor(room + 1e-9))
    turns = rounded(np.maximum(1, whole.sequences / room))
    step = replace(whole, sequences=whole.sequences / turns, pooled=whole.pooled / turns, tokens=whole.tokens / cuts)
    return cuts * turns, step


def array_vectors(points: Points, step: Pass, vectors: Values) -> Values:
    """Those that the array spends its cycles on: a batch that is not full takes as long as one that is."""
    if step.ideal:
        return vectors
    batch = points.hardware.array_batch
    return np.where(batch > 1, np.ceil(vectors / batch - 1e-9) * batch, vectors)


def expert_vectors(points: Points, step: Pass, experts: int, distinct: Values, choices: Values) -> Values:
    """The same over the experts that a rank owns in a layer, each of which gets a Poisson number of tokens."""
    if step.ideal:
        return choices
    batch, mean = points.hardware.array_batch, choices * points.layout.ep / experts
    # An expert's empty places are a sawtooth in its tokens, whose mean follows from its Fourier series.
    empty = (batch - 1) / 2
    for harmonic in range(1, int(batch.max())):
        root = np.expm1(-2j * np.pi * harmonic / np.maximum(batch, harmonic + 1))
        empty = empty + (harmonic < batch) * (np.exp(mean * root) / root).real
    return choices + distinct * empty / -np.expm1(-mean)
