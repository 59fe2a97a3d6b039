"""From a pass's loads and transfers to its time: what physics allows, and what to expect."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ...networks.census import EMBEDDING, ROUTED
from .core import Core
from .links import Transfers, transfers_of
from .loads import OFF_THE_ARRAY, Load, expert_load, loads_of
from .passes import Pass, fullest_share, tokens_per_step
from .points import Columns, Points, Values
from .steps import full_and_last, in_steps
from .tasks import CACHE, STATE
from .timeline import step_cycles

MEMORY, COMPUTE, LATENCY, LINKS = "memory bandwidth", "compute", "layer latency", "links"
PER_TOKEN, IMBALANCE, DRAFTING, CHUNKS = "overhead per token", "uneven stages", "drafting", "recurrence over chunks"


@dataclass(frozen=True)
class Work:
    """All of a pass that does not depend on the efficiencies, so that a fit works it out once.

    The `whole` pass is `steps` of `step`, more than one only on our cores. Loads and transfers are of them all.
    """

    points: Points
    whole: Pass
    steps: Values
    step: Pass
    loads: dict[str, Load]
    transfers: list[tuple[str, Transfers]]

    @classmethod
    def of(cls, points: Points, whole: Pass) -> "Work":
        routing, (steps, step) = points.model.census.routing, in_steps(points, whole)
        experts = expert_load(points, step, routing) if routing else None
        loads = {part: load.times(steps) for part, load in loads_of(points, step, experts).items()}
        sent = [(name, replace(each, count=each.count * steps)) for name, each in transfers_of(points, step, experts)]
        return cls(points, whole, steps, step, loads, sent)

    def bound_seconds(self) -> Values:
        """The busiest resource at its peak rate, with all the others hidden behind it."""
        hardware = self.points.hardware
        return np.maximum.reduce(
            [
                total(load.size_bytes for load in self.loads.values()) / hardware.memory_rate,
                total(load.compute_seconds for part, load in self.loads.items() if part not in OFF_THE_ARRAY),
                *(load.compute_seconds for part, load in self.loads.items() if part in OFF_THE_ARRAY),
                total(each.count * each.link_bytes for _, each in self.transfers) / hardware.link_rate,
                total(each.count * each.network_bytes for _, each in self.transfers) / hardware.network_rate,
            ]
        )

    def load_seconds(self, part: str, efficiency: Columns) -> tuple[Values, Values]:
        """What a part's memory traffic takes, and what its arithmetic does."""
        load, share = self.loads[part], efficiency.expert_efficiency if part == ROUTED else efficiency.memory_efficiency
        memory = load.size_bytes / (self.points.hardware.memory_rate * share)
        is_attention = self.step.is_prompt and part == CACHE
        used = efficiency.attention_efficiency if is_attention else efficiency.compute_efficiency
        return memory, load.compute_seconds / used

    def part_seconds(self, efficiency: Columns) -> dict[str, Values]:
        """Parts follow one another, so these add up to the pass's time."""
        points, step, census = self.points, self.step, self.points.model.census
        if points.model.core:
            seconds = self._core_seconds(points.model.core, efficiency)
        else:
            seconds = {part: np.maximum(*self.load_seconds(part, efficiency)) for part in self.loads}
        # Engines have their leanest kernels and collectives for the fewest tokens, and leave them one by one.
        doublings = 0 if step.is_prompt else np.log2(np.maximum(1, step.sequences * step.tokens))
        layers = census.layers * self.steps
        seconds[LATENCY] = layers * 1e-6 * (efficiency.layer_us + doublings * efficiency.doubling_us)
        token_ns = efficiency.prompt_token_ns if step.is_prompt else efficiency.token_ns
        seconds[PER_TOKEN] = layers * census.hidden / 1024e9 * token_ns * step.sequences * step.tokens
        for name, each in self.transfers:
            seconds[name] = seconds.get(name, 0) + self._transfer_seconds(each, efficiency)
        if step.is_prompt:
            if census.recurrence and not points.model.core:
                seconds[CHUNKS] = (
                    census.recurrence.layers * _chunks_in_turn(points, step) * points.assume.chunk_us / 1e6
                )
            return seconds
        through = total(seconds.values())
        fullest_stage = fullest_share(census.layers, points.layout.pp)
        seconds[IMBALANCE] = through * np.maximum(0, step.microbatches * fullest_stage - 1)
        seconds[DRAFTING] = through * points.params.drafts * points.assume.draft_layers / census.layers
        return seconds

    def seconds(self, efficiency: Columns | None = None) -> Values:
        return total(self.part_seconds(efficiency or self.points.efficiency).values())

    def _core_seconds(self, core: Core, efficiency: Columns) -> dict[str, Values]:
        points, seconds = self.points, dict[str, Values]()
        for count, step in full_and_last(points, self.whole):
            cycles = step_cycles(points, step, efficiency, core.blocks)
            if core.replay and not step.is_prompt and (drafts := points.params.drafts).any():
                accepted = replace(step, tokens=step.tokens * tokens_per_step(points) / (1 + drafts))
                replay = total(step_cycles(points, accepted, efficiency, core.replay).values())
                cycles[STATE] = cycles[STATE] + (drafts > 0) * replay
            for part, each in cycles.items():
                seconds[part] = seconds.get(part, 0) + count * each / points.hardware.clock_hz
        # The ring's lead passes from one kind of sub-layer to the next, which could gain a little on the memory.
        # The experts' load is that of a whole number of tokens, where the mean step may have a fraction.
        tokens = self.step.pooled * self.step.tokens
        shares = {ROUTED: tokens / np.ceil(tokens)}
        size_bytes = total(load.size_bytes * shares.get(part, 1) for part, load in self.loads.items())
        reading = size_bytes / points.hardware.memory_rate
        stretch = np.maximum(1, reading / total(each for part, each in seconds.items() if part != EMBEDDING))
        return {part: stretch * each for part, each in seconds.items()}

    def _transfer_seconds(self, each: Transfers, efficiency: Columns) -> Values:
        """A message that is cut into its best number of packets takes (√latency + √time on the wire)²."""
        hardware = self.points.hardware
        latency = 1e-6 * (each.link_steps * efficiency.link_us + each.network_steps * efficiency.network_us)
        if each.is_exchange:
            latency = latency * efficiency.exchange_factor
        wire = each.link_bytes / (hardware.link_rate * efficiency.link_efficiency)
        wire = wire + each.network_bytes / (hardware.network_rate * efficiency.network_efficiency)
        return each.count * (np.sqrt(latency) + np.sqrt(wire)) ** 2


def total(terms: Iterable[Values]) -> Values:
    return reduce(np.add, terms)


def _chunks_in_turn(points: Points, step: Pass) -> Values:
    """A segment under context parallelism goes over its chunks twice: for its transition, and for its outputs."""
    cp = points.layout.cp
    return np.ceil(step.tokens / (points.assume.chunk_tokens * cp)) * np.minimum(cp, 2)
