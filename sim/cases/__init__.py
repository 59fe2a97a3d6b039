"""Stimulus for each unit, with the answers of its exact model."""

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
    """The first case holds every input at zero, straight after power-up."""
    makers = {MacParams: mac_cases, KdaParams: kda_cases, AttnResParams: attnres_cases}
    return [Case("idle_after_reset"), *makers[type(design)](design, np.random.default_rng(seed))]
