"""The cheapest fleet of one device, and for a die the core that makes it cheapest."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...hw.designs import CHIPS
from ...hw.technology.dies import DieParams
from ...hw.technology.targets import Target
from ...inputs.errors import InputError
from ...models.systems.figures import Figures
from ...models.systems.points import Points
from ...models.systems.pools import Pools, cheapest_fleet
from ...models.systems.replicas import Readers, replicas_of
from ...toolchain.progress import Progress
from .assembly import Assembler
from .device_files import DeviceSource
from .devices import DieDevice

# Sizes that change a core's speed and area. Formats are left alone, since they change its accuracy too.
CORE_KEYS = (
    "step.tokens", "mac.batch", "mac.cols", "mac.rows", "port.bits", "vector.lanes", "kda.lanes", "cache.window",
    "weights.prefetch_kib", "pipeline", "memories.ports",
)  # fmt: skip
# A second start, since a small preset is many doublings from any core that serves well.
_SERVING_CORE = {
    "step.tokens": 64, "mac.batch": 8, "mac.rows": 128, "vector.lanes": 32, "pipeline": CHIPS["k3-serve-fast"].pipeline,
}  # fmt: skip
MOST_CORES, _LEAST_GAIN = 60, 0.005


@dataclass(frozen=True)
class Trial:
    """A device with its `keys`, and its cheapest fleet, which has no pools if none is cheaper than `ceiling`."""

    assembler: Assembler
    source: DeviceSource
    keys: Mapping[str, Any]
    target: Target
    ceiling: float = math.inf

    @property
    def is_linked(self) -> bool:
        stated = self.assembler.keys_of(self.source, self.keys)
        return DieParams(links=stated.get("die_links", stated.get("die.links"))).links is not False

    @cached_property
    def replicas(self) -> Points:
        keys = {**self.keys, "prompt": self.target.prompt, "context": self.target.context}
        alone, _ = self.assembler.assemble(self.source, keys | {"count": 1})
        if not self.is_linked:
            return replicas_of(alone, alone, 1)
        return replicas_of(alone, self.assembler.assemble(self.source, keys | {"count": 2})[0], self.target.max_count)

    @cached_property
    def readers(self) -> Readers:
        return Readers.of(self.replicas)

    @cached_property
    def pools(self) -> tuple[Pools, ...]:
        return cheapest_fleet(self.target, self.replicas, self.readers, self.ceiling) if self.holds_model else ()

    @property
    def holds_model(self) -> bool:
        return len(self.replicas.layout.count) > 0

    @cached_property
    def best_speed(self) -> float:
        return float(Figures(self.replicas).tokens_per_s_per_user.max())

    @property
    def best_first_token(self) -> float:
        return float(self.readers.latency.min())

    @property
    def dollars_per_s(self) -> float:
        return sum(float(each.dollars_per_s[0]) for each in self.pools) if self.pools else math.inf

    def is_better(self, other: "Trial") -> bool:
        """Whether this fleet is clearly cheaper or, if neither meets the targets, clearly nearer to them."""
        if self.pools or other.pools:
            return self.dollars_per_s < (1 - _LEAST_GAIN) * other.dollars_per_s
        return self._shortfall < (1 - _LEAST_GAIN) * other._shortfall

    @cached_property
    def _shortfall(self) -> float:
        if not self.holds_model:
            return math.inf
        return max(1, self.target.speed / self.best_speed) * max(1, self.best_first_token / self.target.first_token)


def best_core(start: Trial, device: DieDevice, progress: Progress) -> tuple[Trial, int]:
    """Moves one size at a time while that helps, and counts the cores tried. Keys that were given stay."""
    given = {key if "." in key else key.replace("_", ".", 1) for key in start.keys}
    # At a clock that was given, the fewest stages would always win.
    given |= {"pipeline"} if device.params.clock_mhz else set()
    free = [key for key in CORE_KEYS if key not in given]
    best, sizes = start, {key: device.chip.choices[key] for key in free}
    seen = [sizes]

    def improves(changes: Mapping[str, int]) -> bool:
        nonlocal best, sizes
        if (tried := {**sizes, **changes}) in seen or len(seen) == MOST_CORES:
            return False
        # A step's tokens may all be of different sequences.
        slots = (
            {"step.sequences": tried["step.tokens"]} if "step.tokens" in free and "step.sequences" not in given else {}
        )
        trial = Trial(start.assembler, start.source, {**start.keys, **tried, **slots}, start.target, best.dollars_per_s)
        try:
            trial.replicas  # noqa: B018
        except InputError:
            return False
        seen.append(tried)
        if not trial.is_better(best):
            return False
        best, sizes = trial, tried
        progress(f"core {len(seen)}: {' '.join(f'{key}={size}' for key, size in tried.items())}")
        return True

    def moves() -> Iterator[bool]:
        for key in free:
            while any(improves({key: size}) for size in _neighbours(key, sizes[key])):
                yield True

    improves({key: max(size, sizes[key]) for key, size in _SERVING_CORE.items() if key in sizes})
    while list(moves()):
        pass
    return best, len(seen)


def _neighbours(key: str, size: int) -> tuple[int, int]:
    return (size + 1, size - 1) if key == "pipeline" else (2 * size, size // 2)
