"""The time to the first token of one request, on a system that has no other."""

from dataclasses import dataclass

import numpy as np

from ...hw.formats.storage import BF16
from ...networks.census.inventory import Vision
from .loads import Load
from .passes import Pass, image_tokens, prompt_tokens
from .points import Points, Values
from .timing import Work

VISION = "vision encoder"


@dataclass(frozen=True)
class Prompt:
    """`work` is one of its equal pieces. They overlap in a pipeline, so it takes as long as `repeats` of them."""

    tokens: Values
    reused: Values
    work: Work
    repeats: Values
    vision: Load

    @classmethod
    def of(cls, points: Points, *, ideal: bool = False) -> "Prompt":
        params, census = points.params, points.model.census
        vision, tokens = _encode(points, census.vision), prompt_tokens(points)
        # A hit needs a saved state at its boundary, and leaves at least the last token to compute.
        spacing = np.maximum(params.checkpoint_every, 1) if census.recurrence else 1
        reused = np.minimum(params.cached, tokens - 1) // spacing * spacing
        pieces, one = np.ceil((tokens - reused) / points.assume.prefill_tokens), np.ones_like(tokens)
        piece = Pass(
            sequences=one,
            pooled=one,
            busy=one,
            tokens=(tokens - reused) / pieces,
            context=(tokens + reused) / 2,
            microbatches=one,
            ideal=ideal,
            is_prompt=True,
        )
        stages = points.layout.pp
        repeats = np.maximum(1, pieces / stages) if ideal else (pieces + stages - 1) / stages
        return cls(tokens, reused, Work.of(points, piece), repeats, vision)

    def bound_seconds(self) -> Values:
        return self.work.bound_seconds() * self.repeats + np.maximum(
            self._vision_reading(), self.vision.compute_seconds
        )

    def vision_seconds(self) -> tuple[Values, Values]:
        """What its memory traffic takes, and what its arithmetic does."""
        efficiency = self.work.points.efficiency
        reading = self._vision_reading() / efficiency.memory_efficiency
        return reading, self.vision.compute_seconds / efficiency.compute_efficiency

    def part_seconds(self) -> dict[str, Values]:
        parts = self.work.part_seconds(self.work.points.efficiency)
        return {VISION: np.maximum(*self.vision_seconds())} | {
            name: each * self.repeats for name, each in parts.items()
        }

    def _vision_reading(self) -> Values:
        return self.vision.size_bytes / self.work.points.hardware.memory_rate


def _encode(points: Points, vision: Vision | None) -> Load:
    """A rank's load. A GPU takes whole images; dies of cores share each one."""
    images, hardware, ranks = points.params.images, points.hardware, points.layout.tp
    if not vision:
        return Load(0 * images, 0 * images, 0 * images)
    tokens = image_tokens(points, vision)
    patches, share = tokens * vision.merged, np.where(hardware.is_cores, images / ranks, np.ceil(images / ranks))
    products = share * (patches * vision.patch_weights + tokens * vision.token_weights)
    attention = share * vision.layers * 2 * vision.attention_width * patches**2
    read = np.where(hardware.is_cores, products / hardware.weight_reuse, vision.parameters * (images > 0))
    seconds = 2 * (products / hardware.wide_rate + attention / hardware.attention_rate)
    return Load(read * BF16.bytes_each, 2 * (products + attention), seconds)
