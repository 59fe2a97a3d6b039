"""The steps of a MAC array with more than three stages. The generator and the cost model both read them."""

from ..formats.blocks import ceil_div
from .mac import MacParams
from .stages import HEAT_SIZE, Schedule, balance

# Levels of full adders inside a step. Before these, a tree is too wide to be worth a register.
INPUT_SUM_LEVELS, SELECT_LEVELS, BOOTH_LEVELS = 7, 4, 2
# The zero point's product and the constant join a dot product's tree after `select`.
_LATE_WORDS = 4
_ADDER_LEVEL_NS = 0.105


def words_left(words: int, levels: int) -> int:
    """Of a sum, after some levels of full adders."""
    for _ in range(levels):
        words -= words // 3
    return words


def tree_words(params: MacParams) -> int:
    """How many words of a whole segment are still to be added after `select`."""
    return words_left(2 * len(params.segments[0]), SELECT_LEVELS) + (_LATE_WORDS if params.has_int4 else 1)


def _levels(words: int) -> int:
    return next(levels for levels in range(words) if words_left(words, levels) <= 2)


def _tournament(name: str, entries: int) -> dict[str, float]:
    rounds: dict[str, float] = {}
    while entries > 1:
        rounds[f"{name}{len(rounds)}"] = 0.29 if entries == 2 else 0.36
        entries = ceil_div(entries, HEAT_SIZE)
    return rounds


def step_delays_ns(params: MacParams) -> dict[str, float]:
    """Rough delays on Nangate45, mapped for speed. They only place the registers."""
    words = 2 * len(params.segments[0])
    input_levels = min(INPUT_SUM_LEVELS, _levels(words // 2 + 1)) if params.has_int4 else 0

    return {
        "decode": 0.45 if params.has_mxfp8 else 0.0,
        "multiples": max(0.35, input_levels * _ADDER_LEVEL_NS),
        "select": 0.25 + min(SELECT_LEVELS, _levels(words)) * _ADDER_LEVEL_NS,
        **{f"tree{level}": _ADDER_LEVEL_NS for level in range(_levels(tree_words(params)))},
        "dot": 0.3,
        "booth": 0.55,
        # The product's tree ends in `lead0`, however few the segments.
        **_tournament("lead", max(2, len(params.segments))),
        "product": 0.3,
        "align": 0.36,
        "accumulate": 0.75,
        "length": 0.28,
        "top": 0.2,
        **_tournament("largest", params.cols),
        "share": 0.21,
        "distance": 0.34,
        "shift": 0.26,
        "round": 0.27,
    }


def mac_schedule(params: MacParams) -> Schedule:
    """The accumulator's loop has a stage to itself."""
    return balance(tuple(step_delays_ns(params).items()), params.pipeline, ("align", "accumulate"))
