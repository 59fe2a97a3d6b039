"""Which component a design describes."""

from ..hw.params import UnitParams
from ..hw.units.attnres import AttnResParams
from ..hw.units.kda import KdaParams
from ..hw.units.mac import MacParams
from .attnres.engine import AttnResEngine
from .axi.unit import AxiStreamUnit, check_widths
from .common.block import Block
from .kda.core import KdaCore
from .kda.unit import KdaUnit
from .mac.array import MacArray


def build_unit(design: UnitParams) -> Block:
    if design.streams[0].bus == "native":
        return _with_native_streams(design)
    check_widths(design)
    return AxiStreamUnit(design, _with_native_streams(design))


def _with_native_streams(design: UnitParams) -> Block:
    match design:
        case MacParams():
            return MacArray(design)
        case KdaParams():
            return KdaUnit(design) if design.state == "sram" else KdaCore(design)
        case AttnResParams():
            return AttnResEngine(design)
    raise TypeError(f"no generator for {type(design).__name__}")
