"""What the weight buffer's two loaders have in common."""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import Instruction
from ...common.block import Block
from ...common.records import moves
from ..ports import engine_ports, memory_beats, memory_reads
from .reading import activity
from .weight_buffer import BufferShape, FillPort


class Loader(Block):
    """`splits_codes` and `splits_scales` say whether it writes those in several parts."""

    commands: stream.Interface
    finished: Signal
    activity: Signal
    reads: stream.Interface
    beats: stream.Interface
    fill: FillPort
    codes: data.View
    scales: data.View
    splits_codes: bool
    splits_scales: bool

    def __init__(
        self, label: str, kind: type[Instruction], shape: BufferShape, widths: FieldWidths, port_bytes: int
    ) -> None:
        self.shape, self.widths, self.port_bytes = shape, widths, port_bytes
        ports = engine_ports(kind, widths, 1) | shape.fill_ports
        ports |= {"reads": Out(memory_reads(widths.wide)), "beats": In(memory_beats(port_bytes))}
        super().__init__(label, (shape, widths, port_bytes), ports)

    def show_activity(self, m: Module, behind: Any, has_room: Value) -> None:
        is_blocked, has_work = self.commands.valid & ~has_room, self.commands.valid | behind.valid
        works = moves(behind) | self.codes.valid
        m.d.comb += self.activity.eq(activity(works=works, is_blocked=is_blocked, has_work=has_work))
