"""What a vector engine is built for."""

from dataclasses import dataclass

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import ROW
from ....hw.core.latencies import vector_forwards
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
        return vector_forwards(self.lanes)
