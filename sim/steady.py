"""Ordinary data through a unit at full rate, on which its power is measured."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..hw.formats.blocks import ceil_div, quantize
from ..hw.params import UnitParams
from ..hw.units.attnres import AttnResParams
from ..hw.units.kda import KdaParams
from ..hw.units.mac import MacParams
from ..models.samples import normal, quantize_activations, weight_formats
from .case import FULL_RATE, Case
from .cases.attnres import add_mix
from .cases.kda import Script, typical_token
from .cases.mac import add_product

STEADY_CYCLES = 256
TILES_PER_SUM = 16
# The tokens that give a head a state like a long sequence's.
WARM_UP_TOKENS = 3


@dataclass(frozen=True)
class SteadyRun:
    """In the `cycles`, which count from the reset, the unit is full and does `operations` in each."""

    case: Case
    cycles: range
    operation: str
    operations: float


def steady_run(design: UnitParams, seed: int = 0) -> SteadyRun:
    makers = {MacParams: _products, KdaParams: _steps, AttnResParams: _mixes}
    return makers[type(design)](design, Case("steady", FULL_RATE), np.random.default_rng(seed))


def _products(params: MacParams, case: Case, rng: Generator) -> SteadyRun:
    """An array that takes both INT4 and MXFP4 gets as much of one as of the other."""
    inputs, formats = TILES_PER_SUM * params.rows, 1 + (params.weights == "both")
    # A wide array has many columns to average over, and its tiles are slow to make.
    sums = int(np.clip((1 << 20) // (params.cols * inputs), 4, STEADY_CYCLES // TILES_PER_SUM))
    for index in range(sums):
        weights = weight_formats(params, normal(rng, (params.cols, inputs)))[index % formats]
        add_product(case, params, weights, quantize_activations(params, normal(rng, (params.batch, inputs))))
    cycles = range(params.latency, len(case.beats["weights"]))
    return SteadyRun(case, cycles, "multiply-add", params.multiply_adds)


def _steps(params: KdaParams, case: Case, rng: Generator) -> SteadyRun:
    heads, script = min(params.heads, 2), Script(params, case)
    warm_up, steps = WARM_UP_TOKENS * heads, ceil_div(STEADY_CYCLES, params.cycles_per_head)
    for index in range(warm_up + steps + 1):
        script.step(index % heads, typical_token(params, rng))
    cycles = range(warm_up * params.cycles_per_head, (warm_up + steps) * params.cycles_per_head)
    return SteadyRun(case, cycles, "state element", params.key_dim * params.value_dim / params.cycles_per_head)


def _mixes(params: AttnResParams, case: Case, rng: Generator) -> SteadyRun:
    each = params.sources * params.beats
    warm_up, mixes = 1 + params.latency // each, ceil_div(STEADY_CYCLES, each)
    for _ in range(warm_up + mixes + 1):
        sources = normal(rng, (params.sources, params.width))
        query = normal(rng, (params.width,), 2 / math.sqrt(params.width))
        add_mix(case, params, *(quantize(values, params.vector_bits, params.lanes) for values in (sources, query)))
    return SteadyRun(case, range(warm_up * each, (warm_up + mixes) * each), "mixed value", params.width / params.beats)
