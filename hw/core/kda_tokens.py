"""How fast the KDA engine gathers a token's q, k, v, alpha and beta from the scratchpad."""

from ..formats.blocks import ceil_div, ceil_log2
from ..units.kda import KdaParams
from .instructions import ROW

# Gathering is hidden behind the head before, except at the first. So it is kept to this share of a head's time.
_GATHERING_SHARE = 1 / 8


def _reads(kda: KdaParams, lanes: int) -> int:
    """A vector of several rows is first read once for its highest exponent, if it becomes a block."""
    rows = ceil_div(kda.key_dim, ROW)
    return 3 * rows * (rows > 1) + 4 * ceil_div(kda.key_dim, lanes) + 1


def gathering_lanes(kda: KdaParams) -> int:
    """Elements that are rounded in a cycle. A slow unit gets few, to save area."""
    options = [1 << order for order in range(ceil_log2(min(kda.key_dim, ROW)) + 1)]
    return next(
        (lanes for lanes in options if _reads(kda, lanes) <= _GATHERING_SHARE * kda.words_per_head), options[-1]
    )


def gathering_cycles(kda: KdaParams) -> int:
    """The cycles to gather one token, each of which is a read of the scratchpad."""
    return _reads(kda, gathering_lanes(kda))


def cycles_per_token(kda: KdaParams) -> int:
    """The cycles of one token in one head. A tiny head waits for each word's write before it reads that again."""
    return max(kda.words_per_head, gathering_cycles(kda), kda.state_latency + 2)
