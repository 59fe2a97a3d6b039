"""What the weight buffer's two loaders have in common."""

from amaranth import Const, Module, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import Instruction
from ...common.block import Block
from ...common.records import moves
from ..activity import transfer_activity
from ..ports import engine_ports, memory_beats, memory_reads
from .weight_buffer import BufferShape, FillPort


class Loader(Block):
    """Runs the weight engine's commands at the pace that `WeightEngine` states.

    It writes codes in lanes of `lane_bytes`, and a word's scales in several parts if it `splits_scales`.
    """

    commands: stream.Interface
    permits: stream.Interface
    finished: Signal
    activity: Signal
    reads: stream.Interface
    beats: stream.Interface
    fill: FillPort
    codes: data.View
    scales: data.View
    lane_bytes: int
    splits_scales: bool

    def __init__(
        self,
        label: str,
        kind: type[Instruction],
        shape: BufferShape,
        widths: FieldWidths,
        port_bytes: int,
        pipelined: bool,
    ) -> None:
        self.shape, self.widths, self.port_bytes, self.pipelined = shape, widths, port_bytes, pipelined
        ports = engine_ports(kind, widths, 1, leads=pipelined) | shape.fill_ports(self.lane_bytes)
        ports |= {"reads": Out(memory_reads(widths.wide)), "beats": In(memory_beats(port_bytes))}
        super().__init__(label, (shape, widths, port_bytes, pipelined), ports)

    @property
    def may_write(self) -> Value:
        return ~self.fill.waits if self.shape.ports == 1 else Const(1)

    def show_activity(
        self, m: Module, jobs: stream.Interface, ahead: stream.Interface, behind: stream.Interface, has_room: Value
    ) -> None:
        is_blocked, has_work = ahead.valid & ~has_room, jobs.valid | ahead.valid | behind.valid
        works = moves(behind) | self.codes.valid
        m.d.comb += self.activity.eq(transfer_activity(works=works, is_blocked=is_blocked, has_work=has_work))
