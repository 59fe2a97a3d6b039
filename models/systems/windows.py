"""Attention on a core, a window of the cache at a time, as `compiler/tile/attention.py` lays it out."""

import numpy as np

from ...compiler.tile.attention import HEAD_CHUNKS
from ...hw.core.build import PROGRAM_LINE, program_lines_ahead
from ...hw.core.instructions import ELEMENT_BYTES, ROW
from ...hw.core.timing import USUAL_READ_LATENCY
from ...hw.formats.blocks import ceil_div, round_up
from ...hw.formats.weights import CODE_BITS
from .core import Core
from .passes import Pass
from .points import Points, Values
from .tasks import Attend, row_beats, with_clashes

# Of one chunk of heads in one window: its instructions, and the vector results and products that others wait for.
_CHUNK_INSTRUCTIONS, _AWAITED_RESULTS, _AWAITED_PRODUCTS = 20, 6, 2
# The instructions and the cycles for loading one of a cache head's vectors.
_LOAD_INSTRUCTIONS, _LOAD_CYCLES = 20, 31
# Of a turn of the loop over windows. Each waits for its instructions, if the loop does not fit their cache.
_BRANCHES = 4


def attention_cycles(
    points: Points, core: Core, step: Pass, task: Attend, beat: Values, kept: Values | float
) -> tuple[Values, Values]:
    """The cycles that one core would take for a rank's share, and those of its port, whose beats take `beat`."""
    build, attention, layout = core.build, task.attention, points.layout
    mac, lanes, size = build.mac, build.vector_lanes, round_up(core.chip.cache_window, ROW)
    heads, caches = (
        each * step.share(each, layout.tp / layout.cp) for each in (attention.heads, attention.cache_heads)
    )
    groups = np.ceil(heads / caches / mac.batch)
    chunks = caches * np.ceil(groups / np.ceil(groups / HEAD_CHUNKS))
    tile, writes = caches * groups * build.cache_passes, heads * ceil_div(mac.cols, ROW)
    scoring = sum(np.maximum(tile * ceil_div(width, mac.rows), writes) for width in task.key_widths)
    queries = sum(row_beats(lanes, width, aligns=True) for width in task.key_widths)
    fixed = queries + row_beats(lanes, attention.value_dim) + 2 * row_beats(lanes, ROW)
    # Each key's products are scaled and added to the scores, whose highest is found before they become weights.
    passes = with_clashes(build, 2) + (len(task.key_widths) - 1) * with_clashes(build, 3) + 2
    entry_rows = caches * sum(ceil_div(width, ROW) for width in task.cached_widths)
    entry_bytes = sum(width * build.cache_passes * CODE_BITS / 8 + ELEMENT_BYTES for width in task.cached_widths)
    entry_beats = caches * entry_bytes / build.port_bytes * beat
    # A loop that is longer than the program's cache is read again in every turn.
    instructions = chunks * _CHUNK_INSTRUCTIONS
    held = (build.program_lines - program_lines_ahead(build.program_lines)) * PROGRAM_LINE
    vectors, instruction_beats = caches * len(task.cached_widths), build.instruction_bytes / build.port_bytes
    program, asking = instructions * instruction_beats, vectors * _LOAD_INSTRUCTIONS * instruction_beats
    overflows = instructions + vectors * _LOAD_INSTRUCTIONS > held
    waits = _AWAITED_RESULTS * build.latencies.vector_write
    waits += _AWAITED_PRODUCTS * (mac.latency + build.latencies.matrix_write)

    def computing(positions: Values | float) -> Values:
        """One token in one window. The array works on one chunk while the vector engine works on another."""
        summing = np.maximum(tile * np.ceil(positions / mac.rows), writes)
        array = np.ceil(positions / mac.cols) * scoring + ceil_div(attention.value_dim, mac.cols) * summing
        softmax = passes * row_beats(lanes, positions) + 2 * row_beats(lanes, positions, aligns=True)
        vector = heads * (fixed + softmax)
        working = np.maximum(array, vector) + np.minimum(array, vector) / chunks + waits
        return np.maximum(working, np.maximum(instructions, program * (instructions > held)))

    def window(positions: Values | float, loaded: Values | float) -> Values:
        """There is room for one, so only the first queries are made ready while it is loaded."""
        each = computing(positions)
        loading = np.maximum(loaded * np.maximum(entry_beats, entry_rows), vectors * _LOAD_CYCLES)
        loading = loading + overflows * _BRANCHES * USUAL_READ_LATENCY
        first = each + (1 - kept) * np.maximum(0, USUAL_READ_LATENCY + loading - heads * queries / chunks)
        # Under sparse attention each token has positions of its own.
        return step.tokens * first if attention.chosen else first + (step.tokens - 1) * each

    # A prompt's tokens end anywhere in their last window, and the step's last token decides what is loaded.
    seen = np.minimum(step.context + (not step.is_prompt), attention.reach) / layout.cp
    whole = np.maximum(0, seen / size - 0.5) if step.is_prompt else np.ceil(seen / size) - 1
    rest = seen - whole * size
    loaded = rest + (step.tokens - 1) / 2
    cycles = step.sequences * (whole * window(size, size) + window(rest, loaded))
    reads = step.sequences * (step.tokens if attention.chosen else 1) * (whole * size + loaded)
    loads = np.where(overflows, step.sequences * (whole + 1), 1)
    turns = np.where(instructions > held, step.sequences * step.tokens * (whole + 1), loads)
    return cycles, (1 - kept) * (reads * entry_beats + loads * asking) + turns * program
