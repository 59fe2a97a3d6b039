"""Efficiencies for any device and engine, from what was fitted for the groups that they belong to.

Each efficiency has a *cost*: a latency is its own, and a share's is the time lost for each unit of useful time. A
group multiplies costs, so a share never passes 1, and a pair that was never measured takes after its relatives.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...hw.technology.assumptions import Efficiencies
from ...hw.technology.devices import DeviceParams
from .points import Values

NAMES = tuple(Efficiencies.model_fields)
_IS_SHARE = np.array([name.endswith("_efficiency") for name in NAMES])
MOST_ENGINE_WORDS = 4


def groups_of(device: DeviceParams, engine: str) -> list[str]:
    """From wide to narrow. `vLLM 2026-08 Marlin` is also in `vllm` and `vllm 2026-08`."""
    words = engine.lower().split(maxsplit=MOST_ENGINE_WORDS - 1)
    engines = (f"engine {' '.join(words[: count + 1])}" for count in range(len(words)))
    family = [f"family {device.family.lower()}"] if device.family else []
    return ["all", *family, f"device {device.name.lower()}", *engines]


def scaled(start: Values, factors: Values) -> Values:
    """Efficiencies whose costs are `factors` times those of `start`. The last axis is by `NAMES`."""
    return np.where(_IS_SHARE, start / (start + np.abs(1 - start) * factors), start * factors)


def as_values(efficiencies: Efficiencies) -> Values:
    return np.array([getattr(efficiencies, name) for name in NAMES])


@dataclass(frozen=True)
class Calibration:
    """`factors` are by group, and then by efficiency. `sources` credits the measurements."""

    start: Efficiencies
    factors: Mapping[str, Mapping[str, float]]
    sources: tuple[str, ...] = ()

    def efficiencies(self, device: DeviceParams, engine: str) -> Efficiencies:
        known = [self.factors[group] for group in groups_of(device, engine) if group in self.factors]
        factors = np.array([math.prod(each.get(name, 1.0) for each in known) for name in NAMES])
        return Efficiencies.model_construct(
            None, **dict(zip(NAMES, scaled(as_values(self.start), factors).tolist(), strict=True))
        )

    def basis(self, device: DeviceParams, engine: str) -> list[str]:
        """The measured groups that a pair belongs to."""
        return [group for group in groups_of(device, engine) if group in self.factors]
