"""The time to the first token of one request, on a system that has no other."""

from dataclasses import dataclass

import numpy as np

from ...networks.census import Vision
from .loads import Load
from .passes import Pass, expert_group, image_tokens, prompt_tokens
from .points import Columns, Points, Values
from .timing import Work, total

VISION, LAUNCHES, REQUEST = "vision encoder", "kernel launches", "request overhead"
# A layer is one block of kernels and its experts another. A chunkwise recurrence is many small kernels.
BLOCKS_PER_RECURRENCE = 4


@dataclass(frozen=True)
class Prompt:
    """`work` is one of its equal `passes`. They overlap in a pipeline, so the prompt takes as long as `repeats`."""

    tokens: Values
    reused: Values
    work: Work
    passes: Values
    repeats: Values
    vision: Load

    @classmethod
    def of(cls, points: Points, *, ideal: bool = False, bundle: Values | None = None) -> "Prompt":
        """With a `bundle`, that many like prompts are read together, spread over the data-parallel groups."""
        params, census = points.params, points.model.census
        vision, tokens = _encode(points, census.vision), prompt_tokens(points)
        # A hit needs a saved state at its boundary, and leaves at least the last token to compute.
        spacing = np.maximum(params.checkpoint_every, 1) if census.recurrence else 1
        reused = np.minimum(params.cached, tokens - 1) // spacing * spacing
        passes, one = np.ceil((tokens - reused) / pass_tokens(points)), np.ones_like(tokens)
        prompts, groups = one if bundle is None else bundle, points.layout.dp
        mean = Pass(
            sequences=np.ceil(prompts / groups),
            pooled=np.ceil(prompts * expert_group(points) / (points.layout.tp * groups)),
            busy=np.minimum(groups, prompts),
            tokens=(tokens - reused) / passes,
            context=(tokens + reused) / 2,
            microbatches=one,
            ideal=ideal,
            is_prompt=True,
            count=passes,
        )
        stages = points.layout.pp
        repeats = np.maximum(1, passes / stages) if ideal else (passes + stages - 1) / stages
        return cls(tokens, reused, Work.of(points, mean), passes, repeats, vision)

    def bound_seconds(self) -> Values:
        return self.work.bound_seconds() * self.repeats + np.maximum(
            self._vision_reading(), self.vision.compute_seconds
        )

    def vision_seconds(self, efficiency: Columns) -> tuple[Values, Values]:
        """What its memory traffic takes, and what its arithmetic does."""
        reading = self._vision_reading() / efficiency.memory_efficiency
        return reading, self.vision.compute_seconds / efficiency.compute_efficiency

    def part_seconds(self, efficiency: Columns) -> dict[str, Values]:
        """The parts add up to the first token's time. The host launches kernels while the devices run earlier ones."""
        parts = self.work.part_seconds(efficiency)
        running = total(parts.values())
        parts[LAUNCHES] = running * ((1 + (self._launch_seconds(efficiency) / running) ** 4) ** 0.25 - 1)
        return {
            VISION: np.maximum(*self.vision_seconds(efficiency)),
            REQUEST: efficiency.request_ms / 1000,
            **{name: each * self.repeats for name, each in parts.items()},
        }

    def seconds(self, efficiency: Columns | None = None) -> Values:
        return total(self.part_seconds(efficiency or self.work.points.efficiency).values())

    def _launch_seconds(self, efficiency: Columns) -> Values:
        """The host's time for one pass. Passes are equal here, where an engine's last is short, so it is shared out."""
        points, census = self.work.points, self.work.points.model.census
        blocks = census.layers + (census.routing.layers if census.routing else 0)
        blocks += BLOCKS_PER_RECURRENCE * (census.recurrence.layers if census.recurrence else 0)
        tokens = self.work.step.sequences * self.work.step.tokens
        share = np.maximum(1 / self.passes, tokens / points.assume.prefill_tokens)
        captured = np.where(tokens <= points.assume.graph_tokens, efficiency.graph_factor, 1)
        return blocks * efficiency.launch_us / 1e6 * share * captured

    def _vision_reading(self) -> Values:
        return self.vision.size_bytes / self.work.points.hardware.memory_rate


def pass_tokens(points: Points) -> Values:
    """The most that go through the layers at once."""
    return np.minimum(points.assume.prefill_tokens, points.hardware.step_tokens)


def _encode(points: Points, vision: Vision | None) -> Load:
    """A rank's load. A GPU takes whole images; dies of cores share each one."""
    images, hardware, ranks = points.params.images, points.hardware, points.layout.tp
    if not vision:
        return Load(0 * images, 0 * images, 0 * images)
    tokens = image_tokens(points, vision)
    patches, share = tokens * vision.merged, np.where(hardware.is_cores, images / ranks, np.ceil(images / ranks))
    products = share * (patches * vision.patch_weights + tokens * vision.token_weights)
    attention = share * vision.layers * 2 * vision.attention_width * patches**2
    read = np.where(hardware.is_cores, products / hardware.step_tokens, vision.parameters * (images > 0))
    operations = 2 * (products + attention)
    return Load(read * vision.storage.bytes_each, operations, operations / hardware.wide_rate)
