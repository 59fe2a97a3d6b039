"""How far the exact models are from float64 on the same inputs."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..hw.formats.blocks import Floats, quantize
from ..hw.params import UnitParams
from ..hw.units.attnres import AttnResParams
from ..hw.units.kda import KdaParams
from ..hw.units.mac import MacParams
from ..models.exact import attnres, kda, mac
from ..models.samples import normal, quantize_activations, unit_vectors, weight_formats
from ..networks.reference.units import attnres_mix, kda_step, matrix_product

INPUT_SCALE_POWERS = (-8, 0, 8)
SLOWEST_DECAY = 0.9999
KDA_WINDOW = 64


@dataclass(frozen=True)
class Accuracy:
    """The relative RMS error of the worst trial, with inputs scaled by 2^`scale_power`."""

    scale_power: int
    outliers: bool
    error: float


def relative_rms(got: Floats, expected: Floats) -> float:
    return float(np.linalg.norm(got - expected) / np.linalg.norm(expected))


def measure_accuracy(design: UnitParams, seed: int = 0) -> tuple[Accuracy, ...]:
    trial = {MacParams: _mac_errors, KdaParams: _kda_errors, AttnResParams: _attnres_errors}[type(design)]
    rng = np.random.default_rng(seed)
    return tuple(
        Accuracy(power, outliers, max(trial(design, rng, 2.0**power, outliers)))
        for outliers in (False, True)
        for power in INPUT_SCALE_POWERS
    )


def kda_errors(
    params: KdaParams,
    rng: Generator,
    tokens: int,
    *,
    alpha: Floats | None = None,
    most_beta: float = 1.0,
    v_scale: float = 1.0,
    outliers: bool = False,
) -> tuple[float, float]:
    """Runs one head. Returns the error of its last `KDA_WINDOW` outputs, and of its final state.

    Without `alpha`, each token draws its decays anew, from e^-5 to 0.9999.
    """
    state, ideal = kda.zero_state(params), np.zeros((params.key_dim, params.value_dim))
    outputs: deque[tuple[Floats, Floats]] = deque(maxlen=KDA_WINDOW)
    for _ in range(tokens):
        q, k = unit_vectors(normal(rng, (2, params.key_dim), outliers=outliers))
        v = normal(rng, (params.value_dim,), v_scale, outliers=outliers)
        decays = (
            np.exp(-np.exp(rng.uniform(math.log(1 - SLOWEST_DECAY), math.log(5), params.key_dim)))
            if alpha is None
            else alpha
        )
        token = kda.quantize_token(params, q / math.sqrt(params.key_dim), k, v, decays, rng.uniform(0, most_beta))
        result = kda.step(params, state, token)
        fractions = (np.ldexp(codes, -params.state_bits) for codes in (token.alpha, token.beta))
        ideal, output = kda_step(ideal, token.q.values(), token.k.values(), token.v.values(), *fractions)
        state = result.state
        outputs.append((result.output.values(), output))
    return relative_rms(*np.swapaxes(np.array(outputs), 0, 1)), relative_rms(state.values().T, ideal)


def _kda_errors(params: KdaParams, rng: Generator, scale: float, outliers: bool) -> Iterator[float]:
    yield from kda_errors(params, rng, KDA_WINDOW, v_scale=scale, outliers=outliers)


def _mac_errors(params: MacParams, rng: Generator, scale: float, outliers: bool) -> Iterator[float]:
    for inputs in (64, 3584):
        for weights in weight_formats(params, normal(rng, (64, inputs), 1 / math.sqrt(inputs))):
            activations = quantize_activations(params, normal(rng, (params.batch, inputs), scale, outliers=outliers))
            expected = matrix_product(weights.values(), activations.values())
            yield from map(relative_rms, mac.multiply(params, weights, activations).sums.values(), expected)


def _attnres_errors(params: AttnResParams, rng: Generator, scale: float, outliers: bool) -> Iterator[float]:
    # Scores that spread by 1 share the weight among sources; at 8, near ties magnify a score's error most.
    for spread in (1, 8):
        for count in range(1, params.sources + 1):
            sources = quantize(
                normal(rng, (count, params.width), scale, outliers=outliers), params.vector_bits, params.lanes
            )
            query = quantize(
                normal(rng, (params.width,), spread / math.sqrt(params.width)),
                params.vector_bits,
                params.lanes,
            )
            expected = attnres_mix(sources.values(), query.values(), params.eps)
            yield relative_rms(attnres.mix(params, sources, query).mix.values(), expected)
