"""The replicas that a fleet may be made of, and how each of them reads prompts."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from ...hw.technology.systems import MAX_DEVICES
from .layouts import candidates, laid_out
from .memory import held_bytes, missing_bytes
from .passes import expert_group, fullest_share
from .points import Indices, Points, System, Values
from .power import pass_joules
from .prompts import Prompt, pass_tokens
from .tasks import CACHE, STATE
from .timing import total

SIZES = sorted(
    {*range(1, 17), *range(8, 73, 8), *(odd << n for odd in (1, 3, 9) for n in range(15) if odd << n <= MAX_DEVICES)}
)
# 64 of a rack's 72 devices.
LEAST_FILL = 8 / 9
# Short prompts that one data-parallel group may read together.
PACKINGS = (1, 2, 4, 8, 16, 32, 64)


def replicas_of(alone: System, linked: System, max_count: int) -> Points:
    """Every layout that holds the model, from the smallest. A die that is `alone` may differ from a `linked` one.

    Engines want a `tp` that divides the heads. A layout whose groups do not all share their experts is several replicas
    of a smaller one, and one that leaves its nodes partly empty would hide their cost.
    """
    sizes = (replace(alone, params=alone.params.model_copy(update={"count": n})) for n in SIZES if n <= max_count)
    rows, census = np.concatenate([candidates(each) for each in sizes]), alone.model.census
    points = laid_out(Points.of([alone, linked]).take((rows[:, 0] > 1).astype(np.intp)), rows)
    layout, domain = points.layout, points.hardware.domain
    heads = max(each.heads for each in (*census.attention, census.recurrence) if each)
    fill = np.where(layout.nodes > 1, layout.count / layout.nodes, domain // layout.count * layout.count) / domain
    is_sound = (heads % layout.tp == 0) & (expert_group(points) == layout.tp * layout.dp) & (fill >= LEAST_FILL)
    points = points.take(np.flatnonzero(is_sound))
    return points.take(np.flatnonzero(missing_bytes(points.with_params(context=points.params.prompt_tokens)) == 0))


@dataclass(frozen=True)
class Readers:
    """Replicas that each read a `bundle` of prompts together. Times are in seconds.

    `latency` is from a bundle's start to its first tokens, and `running` is the devices' part of it. A pipeline can
    start the next bundle after `busy`, and holds `held` prompts at once.
    """

    points: Points
    bundle: Values
    latency: Values
    running: Values
    busy: Values
    held: Values

    @classmethod
    def of(cls, replicas: Points) -> "Readers":
        """Each replica with a lone prompt, and with each number of them in every group that fits one pass."""
        groups, params = replicas.layout.dp, replicas.params
        fitting = pass_tokens(replicas) / np.maximum(1, params.prompt_tokens - params.cached)
        owners = [np.flatnonzero(groups > 1), *(np.flatnonzero(each <= np.maximum(1, fitting)) for each in PACKINGS)]
        bundles = [
            np.ones(len(owners[0])),
            *(each * groups[own] for each, own in zip(PACKINGS, owners[1:], strict=True)),
        ]
        points, bundle = replicas.take(np.concatenate(owners)), np.concatenate(bundles)
        prompt, stages = Prompt.of(points, bundle=bundle), points.layout.pp
        overhead = points.efficiency.request_ms / 1000
        running = prompt.seconds() - overhead
        busy = running / prompt.repeats * prompt.passes * fullest_share(points.model.census.layers, stages)
        running = np.maximum(running, busy)
        return cls(points, bundle, running + overhead, running, busy, bundle * np.ceil(running / busy - 1e-9))

    def take(self, rows: Indices) -> "Readers":
        return Readers(self.points.take(rows), *(getattr(self, each.name)[rows] for each in fields(self)[1:]))

    @cached_property
    def joules(self) -> Values:
        """The energy of one prompt, beyond the devices' idle energy."""
        prompt = Prompt.of(self.points, ideal=True, bundle=self.bundle)
        return total(pass_joules(prompt.work).values()) * prompt.passes / self.bundle

    def holding(self, prompts: Values) -> Points:
        return self.points.with_params(batch=prompts, context=self.points.params.prompt_tokens)

    def handover_seconds(self) -> Values:
        """The time in which each device sends its share of a bundle's state and cache to the replicas that decode."""
        held, points = held_bytes(self.holding(self.bundle)), self.points
        size_bytes = total(held[part] for part in (STATE, CACHE) if part in held)
        return size_bytes / (points.hardware.network_rate * points.efficiency.network_efficiency)
