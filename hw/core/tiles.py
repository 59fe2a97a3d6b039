"""How a tiled image stores a matrix: panel after panel, each with its zero points, its scales and then its codes."""

from dataclasses import dataclass

from ..formats.blocks import ceil_div, round_up
from ..formats.mx import MX_BLOCK
from ..formats.weights import CODE_BITS
from .chip import ChipParams
from .isa import Format, Space
from .machine import word_bytes

TILED_GROUP = 128


@dataclass(frozen=True)
class TiledFormat:
    """Wide codes take a word of the store for each nibble, and are centred, so they need no zero points.

    MXFP4's scale bytes travel in the zero points' place.
    """

    bits: int
    group: int
    parts: tuple[Space, ...]

    @property
    def passes(self) -> int:
        return self.bits // CODE_BITS

    @property
    def point(self) -> int:
        """Fraction bits of a scale. They are fixed, so that a program needs no weights, and reach weights of ±30."""
        return self.bits + 9 if Space.SCALES in self.parts else 0

    def part_bytes(self, params: ChipParams, inputs: int) -> dict[Space, int]:
        """Of one panel. Each part starts on a beat of its own."""
        tiles = ceil_div(inputs, params.mac_rows)
        zeros = ceil_div(tiles * params.mac_rows, self.group) * params.panel_columns
        codes = tiles * self.passes * word_bytes(params, Space.CODES)
        sizes = {Space.ZEROS: zeros, Space.SCALES: 2 * zeros, Space.CODES: codes}
        return {part: round_up(sizes[part], params.port_bytes) for part in self.parts}


TILED_FORMATS = {
    Format.INT4: TiledFormat(4, TILED_GROUP, (Space.ZEROS, Space.SCALES, Space.CODES)),
    Format.INT8: TiledFormat(8, TILED_GROUP, (Space.SCALES, Space.CODES)),
    Format.INT16: TiledFormat(16, TILED_GROUP, (Space.SCALES, Space.CODES)),
    Format.MXFP4: TiledFormat(4, MX_BLOCK, (Space.ZEROS, Space.CODES)),
}


def passes_of(form: Format) -> int:
    return TILED_FORMATS[form].passes if form in TILED_FORMATS else 1
