"""A chip as the compiler leaves it: its units, the depth of each memory, and its programs."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from ..formats.blocks import ceil_div, ceil_log2
from ..formats.floats import FloatFormat
from ..units.attnres import AttnResParams
from ..units.kda import KdaParams
from ..units.mac import SEGMENT_ROWS, MacParams
from .chip import ChipParams
from .isa import (
    PARAMETER_ROWS_PER_WORD,
    STORE_SPACES,
    Code,
    FetchInstruction,
    Op,
    Space,
    VectorInstruction,
    Widths,
    fitted_widths,
    flat_fields,
)

TABLE_BANKS, TABLE_ENTRY_BYTES = 4, 4
# Enough for one read per cycle at three times the benchmark's latency.
READS_IN_FLIGHT = 80


def word_bytes(params: ChipParams, space: Space) -> int:
    """A word of the weight store is a panel's tile: a byte per column and pair of rows, and a scale per segment."""
    per_segment = params.panel_columns * params.mac_rows // SEGMENT_ROWS
    return {
        Space.TABLE: TABLE_BANKS * TABLE_ENTRY_BYTES,
        Space.PARAMETERS: 2 * PARAMETER_ROWS_PER_WORD * params.vector_lanes,
        Space.CODES: params.panel_columns * params.mac_rows // 2,
        Space.SCALES: 2 * per_segment,
        Space.ZEROS: per_segment,
    }[space]


def store_word_bytes(params: ChipParams) -> int:
    return sum(word_bytes(params, space) for space in STORE_SPACES)


@dataclass(frozen=True, kw_only=True)
class Depths:
    """In each memory's own words. The ring is the start of the store. Only `c` reads the rows after `scratch`."""

    scratch: int
    state: int
    parameters: int
    cache_per_position: int
    activations: int
    ring: int
    store: int
    table: int
    picks: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Machine:
    """All that the generator needs. It knows nothing of layers: they exist only in the programs.

    A `tiled` machine reads images that are written for it, and any other reads nano images.
    """

    streams: ClassVar[bool] = False
    spaces: ClassVar[tuple[Space, ...]] = tuple(Space)[: Space.STATE]
    operations: ClassVar[tuple[Op, ...]] = tuple(Op)[: Op.WINDOW]

    params: ChipParams
    tiled: bool
    mac: MacParams
    kda: KdaParams | None
    kda_queue: int
    attnres: AttnResParams | None
    positions: int
    logits: int
    depths: Depths
    constants: tuple[tuple[int, int], ...]
    vector_program: tuple[VectorInstruction, ...]
    fetch_program: tuple[FetchInstruction, ...]

    @cached_property
    def floats(self) -> FloatFormat:
        return FloatFormat(self.params.vector_bits)

    @cached_property
    def vector_widths(self) -> Widths:
        return fitted_widths(self.vector_program)

    @cached_property
    def fetch_widths(self) -> Widths:
        """A nano image's matrices have one format."""
        return tuple(field for field in fitted_widths(self.fetch_program) if self.tiled or field[0] != "format")

    @cached_property
    def vector_code(self) -> Code:
        return Code.pack(map(flat_fields, self.vector_program), self.vector_widths)

    @cached_property
    def fetch_code(self) -> Code:
        return Code.pack(map(flat_fields, self.fetch_program), self.fetch_widths)

    def word_bytes(self, space: Space) -> int:
        return word_bytes(self.params, space)

    @property
    def lanes(self) -> int:
        return self.params.vector_lanes

    @property
    def row_bits(self) -> int:
        return self.lanes * self.floats.width

    @cached_property
    def longest_vector(self) -> int:
        return max(instruction.length for instruction in self.vector_program)

    @property
    def index_bits(self) -> int:
        """Holds the index of any element, in whole rows."""
        return (max(2, ceil_div(self.longest_vector, self.lanes)) * self.lanes - 1).bit_length()

    @property
    def step_bits(self) -> int:
        return ceil_log2(len(self.vector_program))

    @property
    def slides(self) -> bool:
        """Only heads that do not fill whole rows need the lanes to slide."""
        return any(instruction.slide for instruction in self.vector_program)

    @property
    def registers(self) -> int:
        return max(instruction.d for instruction in self.fetch_program)

    @property
    def factor_bits(self) -> int:
        """Holds any size that the fetch thread multiplies by."""
        return max(each.immediate for each in self.fetch_program if each.op in (Op.MULTIPLY, Op.RECEIVE)).bit_length()
