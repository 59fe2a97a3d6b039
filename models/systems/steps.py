"""How a pass is cut into the steps of a core, and its tokens into the batches of the array.

A GPU is the case of a step without a limit and a batch of one, so the same functions serve it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .passes import Pass
from .points import Points, Values


def in_steps(points: Points, whole: Pass) -> tuple[Values, Pass]:
    """How many steps a pass takes, and their mean. A sequence's tokens stay together if they fit a step."""
    cuts, turns, _ = _cut(points, whole)
    step = replace(whole, sequences=whole.sequences / turns, pooled=whole.pooled / turns, tokens=whole.tokens / cuts)
    return cuts * turns, step


def full_and_last(points: Points, whole: Pass) -> Iterator[tuple[Values, Pass]]:
    """A core fills each step but the last. Gives each kind of step, and how many of it the pass takes."""
    (cuts, turns, room), mean = _cut(points, whole), in_steps(points, whole)[1]
    # Where the tokens are cut, the sequences are taken to be shared out evenly.
    is_cut = cuts * whole.count > 1
    count = np.where(is_cut, cuts * whole.count, turns)
    tokens = np.where(is_cut, np.minimum(points.hardware.step_tokens, mean.tokens * count), mean.tokens)
    sequences = np.where(is_cut, mean.sequences, np.minimum(room, whole.sequences))

    def of(tokens: Values, sequences: Values) -> Pass:
        return replace(mean, tokens=tokens, sequences=sequences, pooled=mean.pooled * sequences / mean.sequences)

    if np.allclose(tokens * sequences, mean.tokens * mean.sequences):
        yield cuts * turns, mean
        return
    yield cuts * turns * (1 - 1 / count), of(tokens, sequences)
    last = count * mean.tokens - (count - 1) * tokens, count * mean.sequences - (count - 1) * sequences
    yield cuts * turns / count, of(*(np.maximum(1, each) for each in last))


def _cut(points: Points, whole: Pass) -> tuple[Values, Values, Values]:
    """The steps for one sequence's tokens, the turns of the sequences, and the most sequences in a turn."""
    hardware, rounded = points.hardware, (lambda count: count) if whole.ideal else np.ceil
    cuts = rounded(np.maximum(1, whole.tokens / hardware.step_tokens))
    room = hardware.step_tokens * cuts / whole.tokens
    room = np.minimum(hardware.step_sequences, room if whole.ideal else np.floor(room + 1e-9))
    return cuts, rounded(np.maximum(1, whole.sequences / room)), room


def array_vectors(points: Points, step: Pass, vectors: Values) -> Values:
    """Rounds `vectors` up to whole batches, since the array takes as long for one that is not full."""
    if step.ideal:
        return vectors
    batch = points.hardware.array_batch
    return np.where(batch > 1, np.ceil(vectors / batch - 1e-9) * batch, vectors)


def expert_vectors(points: Points, step: Pass, experts: int, distinct: Values, choices: Values) -> Values:
    """Sums `array_vectors` over a rank's experts in a layer, each of which gets a Poisson number of tokens."""
    if step.ideal:
        return choices
    batch, mean = points.hardware.array_batch, choices * points.layout.ep / experts
    # An expert's empty places are a sawtooth in its tokens, whose mean follows from its Fourier series.
    empty = (batch - 1) / 2
    for harmonic in range(1, int(batch.max())):
        root = np.expm1(-2j * np.pi * harmonic / np.maximum(batch, harmonic + 1))
        empty = empty + (harmonic < batch) * (np.exp(mean * root) / root).real
    return choices + distinct * empty / -np.expm1(-mean)
