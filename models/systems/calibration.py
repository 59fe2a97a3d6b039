"""Efficiencies for any model, device and engine, from what was fitted for the groups that they belong to.

Each efficiency has a *cost*: a latency is its own, and a share's is the time lost for each unit of useful time. A
group multiplies costs, so a share never passes 1, and a case that was never measured takes after its relatives.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...hw.technology.assumptions import Efficiencies
from ...hw.technology.devices import DeviceParams
from ...networks.census import Census
from .coverage import Coverage
from .points import Values

NAMES = tuple(Efficiencies.model_fields)
MOST_ENGINE_WORDS = 4


def groups_of(census: Census, device: DeviceParams, engine: str) -> list[str]:
    """Lists a case's groups from wide to narrow. `vLLM 2026-08 Marlin` is also in `vllm` and `vllm 2026-08`."""
    words = engine.lower().split(maxsplit=MOST_ENGINE_WORDS - 1)
    engines = (f"engine {' '.join(words[: count + 1])}" for count in range(len(words)))
    family = [f"family {device.family.lower()}"] if device.family else []
    models = ["model routed" if census.routing else "model dense", f"model {shape_of(census)}"]
    return ["all", *family, f"device {device.name.lower()}", *models, *engines]


def shape_of(census: Census) -> str:
    """A model is known by its layers and width, which outlast the name of its file and its fine-tuning."""
    return f"{census.layers}x{census.hidden}"


def scaled(name: str, start: float, factors: Values) -> Values:
    """The efficiencies whose costs are `factors` times that of `start`."""
    return start / (start + (1 - start) * factors) if name.endswith("_efficiency") else start * factors


@dataclass(frozen=True)
class Calibration:
    """`factors` are by group, and then by efficiency. `sources` credits the measurements."""

    start: Efficiencies
    factors: Mapping[str, Mapping[str, float]]
    sources: tuple[str, ...] = ()
    coverage: tuple[Coverage, ...] = ()

    def efficiencies(self, groups: list[str]) -> Efficiencies:
        known = [self.factors[group] for group in self.basis(groups)]
        factors = {name: np.array(math.prod(each.get(name, 1.0) for each in known)) for name in NAMES}
        return Efficiencies.model_construct(
            None, **{name: float(scaled(name, start, factors[name])) for name, start in self.start}
        )

    def basis(self, groups: list[str]) -> list[str]:
        """Gives the groups that were measured."""
        return [group for group in groups if group in self.factors]
