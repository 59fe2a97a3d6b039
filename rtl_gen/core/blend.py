"""The AttnRes engine, which runs `Blend` commands on the AttnRes unit."""

from amaranth import Signal
from amaranth.lib import stream
from amaranth.lib.wiring import Out

from ...hw.core.encoding import FieldWidths
from ...hw.core.instructions import Blend
from ...hw.formats.floats import FloatFormat
from ...hw.units.attnres import AttnResParams
from ..common.block import Block
from .ports import ReadPort, engine_ports, scratch_read, scratch_write


class BlendEngine(Block):
    """Runs `Blend` commands."""

    commands: stream.Interface
    finished: Signal
    activity: Signal
    reads: ReadPort
    writes: stream.Interface

    def __init__(self, attnres: AttnResParams, floats: FloatFormat, widths: FieldWidths) -> None:
        ports = engine_ports(Blend, widths, tokens=0)
        ports |= {"reads": Out(scratch_read(widths.address)), "writes": Out(scratch_write(widths.address))}
        super().__init__("blend_engine", (attnres, floats, widths), ports)
