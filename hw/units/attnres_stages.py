"""The steps of the AttnRes engine. A step's cost is about the words in each lane that a register after it holds."""

from collections.abc import Iterator
from functools import lru_cache

from ..formats.arithmetic import ProductFormat
from ..formats.tables import Table
from .mac_stages import stage_ns
from .stages import FEWEST_STAGES, Schedule, Step, cut_within, for_area
from .steps import partial_product_steps, product_steps, sum_steps, table_steps

_FEWEST_CUTS = ("beat_sum_total", "accumulate", "rsqrt_rise_add", "fix", "weigh", "blend", "round")
# A chip with a slow clock has only the loops' registers, and one half way from the sums to a weight.
_SLOW_CUTS = ("accumulate", "score_add", "weigh", "blend")
# The accumulators' loop has a stage to itself, and the other loops and the result end one.
_FIXED_CUTS = ("align", "accumulate", "weigh", "blend", "round")
# While a source is scored, each cycle costs an entry in the queue, and a cycle of latency.
_QUEUED = 1.0


@lru_cache(maxsize=256)
def attnres_schedule(
    pipeline: int, lanes: int, products: tuple[ProductFormat, ...], tables: tuple[Table, ...]
) -> Schedule:
    """`products` are the score's, the norm's, the blend's and the share's. `tables` are rsqrt, exp2 and reciprocal."""
    (score, norm, blend, share), (rsqrt, exp2, reciprocal) = products, tables

    def once(*steps: Step) -> Iterator[Step]:
        return (step._replace(cost=step.cost / lanes + _QUEUED) for step in steps)

    steps = (
        *(step._replace(cost=4 * step.cost) for step in partial_product_steps("beat", score)),
        *(step._replace(cost=4 * step.cost + _QUEUED) for step in sum_steps("beat", lanes)),
        *once(Step("measure_beat", 0.5), Step("aim", 0.34), Step("align", 0.36), Step("accumulate", 0.8)),
        *once(Step("measure_sums", 0.28), Step("normalize", 0.35), *table_steps(rsqrt)),
        *once(*product_steps("score", norm), Step("measure_score", 0.5), Step("fix", 0.4), *table_steps(exp2)),
        *once(Step("weigh", 0.75)),
        # A beat comes from a macro, late in its cycle.
        *(Step("dequeue", 0.7), Step("exponent", 0.25), Step("highest", 0.4), Step("distance", 0.34)),
        Step("align_weight", 0.4),
        *partial_product_steps("term", blend),
        Step("blend", 0.95),
        *product_steps("divide", share),
        *(Step("size", 0.4), Step("top", 0.5), Step("share", 0.21), Step("amount", 0.34)),
        *(Step("shift", 0.4), Step("round", 0.4)),
    )
    # The weights' reciprocal is needed only to divide, so it is worked out while the beat is blended.
    inverting = (Step("measure_weights", 0.28), Step("fraction", 0.3), *table_steps(reciprocal))
    if pipeline <= FEWEST_STAGES:
        cuts = _FEWEST_CUTS if pipeline == FEWEST_STAGES else _SLOW_CUTS
        return for_area(steps, *cuts).beside(for_area(inverting), "dequeue", "blend")
    longest = stage_ns(pipeline)
    return cut_within(steps, longest, _FIXED_CUTS).beside(cut_within(inverting, longest, ()), "dequeue", "blend")
