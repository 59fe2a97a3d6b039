"""The steps of the KDA core. A step's cost is about the words in each lane that a register after it holds."""

from functools import lru_cache

from ..formats.arithmetic import ProductFormat
from .mac_stages import stage_ns
from .stages import FEWEST_STAGES, Schedule, Step, cut_within, for_area
from .steps import partial_product_steps, product_steps, sum_steps, tournament_steps

# These end a column's prediction, its correction and its read-out, and gather a head's read-outs.
_FIXED_CUTS = ("predict_sum_total", "scale", "read_sum_total", "store")
# While a column's correction is worked out, each cycle costs an entry in the queue of decayed words.
_QUEUED = 1.5


@lru_cache(maxsize=256)
def kda_schedule(
    pipeline: int,
    key_lanes: int,
    columns: int,
    decay: ProductFormat,
    read: ProductFormat,
    beta: ProductFormat,
    update: ProductFormat,
) -> Schedule:
    correction = (
        *(Step("measure", 0.5), Step("compare", 0.29), Step("distance", 0.34), Step("align", 0.27)),
        *(Step("subtract", 0.3), *product_steps("beta", beta)),
        *(Step("measure_correction", 0.5), Step("choose", 0.29), Step("rebase", 0.36), Step("scale", 0.27)),
    )
    steps = (
        # A word comes from a macro, late in its cycle.
        Step("take", 1.0, 3),
        *product_steps("decay", decay, beside=1),
        *partial_product_steps("predict", read, _QUEUED),
        *sum_steps("predict", key_lanes, _QUEUED),
        *(step._replace(cost=step.cost / key_lanes + _QUEUED) for step in correction),
        Step("dequeue", 0.45, 3),
        *product_steps("update", update, beside=1),
        Step("round", 0.25, 2),
        *partial_product_steps("read", read),
        *sum_steps("read", key_lanes, beside=0.1),
        *(Step("read_length", 0.28, 0.2), Step("read_normalize", 0.3, 0.2)),
        *tournament_steps("highest", columns, 0.2),
        Step("store", 0.4),
        *(Step("output_share", 0.25, 1.5), Step("output_distance", 0.5), Step("output_shift", 0.26)),
        Step("output_round", 0.27),
    )
    if pipeline == FEWEST_STAGES:
        return for_area(steps, *_FIXED_CUTS)
    return cut_within(steps, stage_ns(pipeline), _FIXED_CUTS)
