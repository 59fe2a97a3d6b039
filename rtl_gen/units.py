"""Which component a design describes."""

from ..hw.axi import MOST_OPEN_READS
from ..hw.core.machine import Machine
from ..hw.params import UnitParams
from ..hw.units.attnres import AttnResParams
from ..hw.units.kda import KdaParams
from ..hw.units.mac import MacParams
from .attnres.engine import AttnResEngine
from .axi.chip import AxiChip
from .axi.unit import AxiStreamUnit, check_widths
from .chip.top import Chip
from .common.block import Block
from .kda.core import KdaCore
from .kda.unit import KdaUnit
from .mac.array import MacArray


def build_unit(design: UnitParams) -> Block:
    if design.streams[0].bus == "native":
        return _with_native_streams(design)
    check_widths(design)
    return AxiStreamUnit(design, _with_native_streams(design))


def build_chip(machine: Machine) -> Block:
    chip, params = Chip(machine), machine.params
    if params.bus == "native":
        return chip
    return AxiChip(chip, params.port_bytes, params.port_address_bits, queued_replies=MOST_OPEN_READS * machine.streams)


def _with_native_streams(design: UnitParams) -> Block:
    match design:
        case MacParams():
            return MacArray(design)
        case KdaParams():
            return KdaUnit(design) if design.state == "sram" else KdaCore(design)
        case AttnResParams():
            return AttnResEngine(design)
    raise TypeError(f"no generator for {type(design).__name__}")
