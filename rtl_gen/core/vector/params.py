"""What a vector engine is built for."""

from dataclasses import dataclass

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import ROW
from ....hw.core.latencies import is_pipelined, vector_forwards
from ....hw.core.vector_stages import VectorSchedules, vector_schedules
from ....hw.formats.blocks import ceil_log2
from ....hw.formats.floats import FloatFormat
from ....hw.units.mac import MacParams


@dataclass(frozen=True, kw_only=True)
class VectorParams:
    """The fields are those of a `Build`. Without `writes_window`, the engine has no port to the matrix's window."""

    floats: FloatFormat
    lanes: int
    mac: MacParams
    mxfp8: bool
    reads_nibbles: bool
    cache_passes: int
    writes_window: bool
    reports_saturations: bool
    widths: FieldWidths
    tokens: int
    ranks: int
    pick_bits: int

    @property
    def parts(self) -> int:
        """A beat takes one of this many parts of a row."""
        return ROW // self.lanes

    @property
    def lane_bits(self) -> int:
        return ceil_log2(self.lanes)

    @property
    def forwards(self) -> bool:
        return vector_forwards(self.lanes, self.schedules.write)

    @property
    def schedules(self) -> VectorSchedules:
        return vector_schedules(self.mac.pipeline)

    @property
    def leads(self) -> bool:
        return is_pipelined(self.mac.pipeline)

    @property
    def forwarded_rows(self) -> int:
        """The results that an operand can be taken from before the scratchpad shows them."""
        return self.schedules.unwritten_rows * self.forwards
