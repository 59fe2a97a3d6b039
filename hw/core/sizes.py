"""Sizes of the core's queues and memories, which the generator builds and the cost model counts."""

from math import gcd

from ..formats.blocks import ceil_div, ceil_log2, round_up
from ..technology.cells import MACRO_MIN_DEPTH
from ..units.attnres import AttnResParams
from .build import PROGRAM_LINE
from .latencies import latencies_at

# A queue with more entries is in a macro.
MOST_REGISTER_ENTRIES = 4
# Amaranth cannot have a signal of twice this width.
WIDEST_MACRO = 1 << 15
# The store engine queues so many state words on their way in, and so many beats on their way out.
STORE_QUEUE_DEPTH = MACRO_MIN_DEPTH
# Steps that a pipelined engine has worked out and not yet taken. The second keeps a late stall from the first.
STEPS_AHEAD = 2
# The KDA engine's next pass is ready while the state of this one is read.
WAITING_PASSES = 2
# Besides the passes that wait, the KDA unit may be at one's last word while another is gathered.
TOKEN_SLOTS = WAITING_PASSES + 2
# So many beats can wait for the AttnRes unit. With three, reads go on without looking at the unit's ready.
ROUNDED_BEATS = 3
# A macro of fewer words is hardly smaller, so two single-port halves of this one would save nothing.
MOST_UNSPLIT_WORDS = 32


def mixes_in_flight(attnres: AttnResParams) -> int:
    """The most mixes that the AttnRes engine has read and not yet written."""
    return ceil_div(latencies_at(attnres.pipeline).blend_read + attnres.latency, attnres.beats) + 2


def state_ports(depth: int, head_words: int, ports: int) -> int:
    """The ports of the macros that hold KDA state. Even and odd banks keep the rate only if reads alternate."""
    return ports if depth > MOST_UNSPLIT_WORDS and head_words % 2 == 0 else 2


def window_spread(cols: int, passes: int) -> int:
    """Over how many of the window's banks a position's nibbles lie. Deep and narrow macros are the smaller."""
    return passes if cols >= passes else 1


def weight_banks(ring_words: int, kept_words: int, ports: int) -> int:
    """The weight buffer's banks. Only a ring on one port needs several, since kept words are written once.

    More banks hold up fewer writes, but the area of a bit rises steeply below 32 words.
    """
    if ports == 2 or not ring_words:
        return 1
    return 4 if ring_words + kept_words >= 4 * 32 else 2


def program_banks(instruction_bytes: int, port_bytes: int) -> tuple[int, int]:
    """The program cache's banks, and the beats that it keeps for a line. An instruction lies in one beat of each."""

    def most_beats(size: int) -> int:
        """The most beats that an item of `size` bytes touches, if such items lie end to end."""
        return ceil_div(size + port_bytes - gcd(size, port_bytes), port_bytes)

    banks = 1 << ceil_log2(most_beats(instruction_bytes))
    return banks, round_up(most_beats(PROGRAM_LINE * instruction_bytes), banks)
