"""What goes through the layers at once: a decode step's microbatch, or a chunk of a prompt."""

from dataclasses import dataclass

import numpy as np

from ...networks.census import Vision
from .points import Points, Values


@dataclass(frozen=True, kw_only=True)
class Pass:
    """`sequences` are on one data-parallel group, and `pooled` on all those that share their experts.

    Each has `tokens` new tokens, which see `context` positions. `busy` is how many groups have any. An `ideal` pass is
    the bound's: work divides exactly, and no rank is fuller than another. A prompt takes `count` passes, and this is
    their mean.
    """

    sequences: Values
    pooled: Values
    busy: Values
    tokens: Values
    context: Values
    microbatches: Values
    ideal: bool
    is_prompt: bool = False
    count: Values | float = 1

    def share(self, shards: int, ranks: Values) -> Values:
        """The fullest rank's part of something that comes in `shards`."""
        return 1 / np.minimum(ranks, shards) if self.ideal else fullest_share(shards, ranks)


def fullest_share(shards: int, ranks: Values) -> Values:
    return np.ceil(shards / ranks) / shards


def expert_group(points: Points) -> Values:
    """Devices that hold one copy of a stage's experts. Within it, `group / ep` of them split each expert."""
    return np.lcm(points.layout.tp.astype(int), points.layout.ep.astype(int)).astype(np.float64)


def decode_pass(points: Points, *, ideal: bool = False) -> Pass:
    """Sequences are spread over the groups, and then over as many microbatches as there are stages."""
    batch, layout = points.params.batch, points.layout
    microbatches = np.minimum(layout.pp, np.ceil(batch / layout.dp))
    each = batch / (microbatches * layout.dp)
    sequences, pooled = each, each * expert_group(points) / layout.tp
    return Pass(
        sequences=np.maximum(1, sequences) if ideal else np.ceil(sequences),
        pooled=np.maximum(1, pooled) if ideal else np.ceil(pooled - 1e-9),
        busy=np.minimum(layout.dp, batch),
        tokens=1 + points.params.drafts,
        context=points.params.context,
        microbatches=microbatches,
        ideal=ideal,
    )


def image_tokens(points: Points, vision: Vision) -> Values:
    """Gives the tokens of one image."""
    return np.ceil(points.params.image_size / np.sqrt(vision.patch_pixels * vision.merged)) ** 2


def prompt_tokens(points: Points) -> Values:
    """Gives a prompt's tokens, with those of its images."""
    vision = points.model.census.vision
    return points.params.prompt_tokens + (points.params.images * image_tokens(points, vision) if vision else 0)


def tokens_per_step(points: Points) -> Values:
    """A step gives one token, and the drafts before the first wrong one."""
    drafts, acceptance = points.params.drafts, points.params.acceptance
    misses = np.where(acceptance < 1, 1 - acceptance, 1)
    return np.where(acceptance < 1, (1 - acceptance ** (drafts + 1)) / misses, drafts + 1)
