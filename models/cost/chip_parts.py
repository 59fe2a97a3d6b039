"""What a build of the core is made of, by unit. So far these are its units and its largest memories."""

from ...hw.core.build import PROGRAM_LINE, Build
from ...hw.core.instructions import ROW, Space
from ...hw.core.state_words import state_word_bits
from ...hw.formats.blocks import EXPONENT_BITS, ceil_div
from ...hw.formats.weights import CODE_BITS
from ...hw.streams import Bus
from .gates import Logic, Memory, logic, multiplier, registers, selects
from .unit_parts import attnres_parts, kda_parts, mac_parts


def chip_parts(build: Build, bus: Bus) -> dict[str, list[Logic | Memory]]:
    mac, row, segments = build.mac, 8 * build.word_bytes(Space.SCRATCH), len(build.mac.segments)
    block = Memory("activations", build.activation_lines, ROW * mac.activation_bits + EXPONENT_BITS)
    word = mac.cols * (mac.rows * CODE_BITS + segments * (mac.scale_bits + CODE_BITS))
    window = Memory("window", build.window_lines * ROW * segments, 8 * build.word_bytes(Space.CACHE))
    units: dict[str, list[Logic | Memory]] = {
        "mac": [*mac_parts(mac), *[block] * (mac.batch * segments)],
        "weights": [Memory("weights", build.ring_words + build.kept_words, word)],
        "vector": [
            logic("multiply_add", build.vector_lanes, multiplier(build.floats.product), selects(row)),
            *[Memory("scratchpad", ceil_div(build.scratch_rows, build.banks), row)] * build.banks,
        ],
        "cache": [window],
        "fetch": [
            logic("control", 1, registers(2 * row)),
            Memory("program", build.program_lines * PROGRAM_LINE, 8 * build.instruction_bytes),
        ],
    }
    if build.kda:
        state = Memory("state", build.kept_state_words, state_word_bits(build.kda))
        units["kda"] = [*kda_parts(build.kda.replace(state="stream")), state]
    if build.attnres:
        units["attnres"] = list(attnres_parts(build.attnres))
    return units
