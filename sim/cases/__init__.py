"""Stimulus for each unit, with the answers of its exact model."""

from collections.abc import Iterator

import numpy as np

from ...hw.params import UnitParams
from ...hw.units.attnres import AttnResParams
from ...hw.units.kda import KdaParams
from ...hw.units.mac import MacParams
from ..case import Case
from .attnres import attnres_cases
from .kda import kda_cases
from .mac import mac_cases


def cases_for(design: UnitParams, seed: int) -> list[Case]:
    return list(each_case(design, seed))


def each_case(design: UnitParams, seed: int) -> Iterator[Case]:
    """The first case holds every input at zero, straight after power-up."""
    makers = {MacParams: mac_cases, KdaParams: kda_cases, AttnResParams: attnres_cases}
    yield Case("idle_after_reset")
    make = next(each for kind, each in makers.items() if isinstance(design, kind))
    yield from make(design, np.random.default_rng(seed))
