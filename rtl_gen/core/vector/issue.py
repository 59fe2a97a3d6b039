"""When a beat may start."""

from collections.abc import Sequence

from amaranth import Cat, Module, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....hw.core.instructions import ROW, Finish
from ...common.block import Block, named, select
from ...common.records import Record
from .params import VectorParams

OPERANDS = "abc"


class Issue(Block):
    """Has the `offered` beat read what it `wants` as soon as that can be had, and `starts` it with its last read.

    The scratchpad does not yet show what the `earlier` beats will write, of which number i started i + 1 cycles ago.
    An operand `overlaps` those that write what it reads. While one of them cannot be forwarded, no read is made.
    """

    offered: Signal
    takes_picks: Signal
    wants: Sequence[data.View]
    earlier: Sequence[data.View]
    may_read: Signal
    reads: Signal
    granted: Signal
    overlaps: Sequence[Signal]
    starts: Signal

    def __init__(self, params: VectorParams) -> None:
        self.params, address, depth = params, params.widths.address, params.schedules.write
        earlier = {"valid": 1, "address": address, "written_parts": params.parts, "finish": Finish, "closes_command": 1}
        ports = {
            **dict.fromkeys(("offered", "takes_picks"), In(1)),
            "wants": In(Record({"reads": 1, "address": address, "lane": range(ROW)})).array(len(OPERANDS)),
            "earlier": In(Record(earlier)).array(depth),
            "may_read": Out(1),
            "reads": Out(len(OPERANDS)),
            "granted": In(len(OPERANDS)),
            "overlaps": Out(depth).array(len(OPERANDS)),
            "starts": Out(1),
        }
        super().__init__("vector_issue", params, ports)

    def build(self) -> Module:
        m, params, unwritten = Module(), self.params, self.earlier[:-1]
        is_picking = Cat(each.valid & each.closes_command & (each.finish == Finish.PICK) for each in unwritten).any()
        is_unready = Cat(
            not params.forwards or at + 1 < params.schedules.forward or (at < len(unwritten) and each.finish.any())
            for at, each in enumerate(self.earlier)
        )
        for wants, overlaps in zip(self.wants, self.overlaps, strict=True):
            for at, each in enumerate(self.earlier):
                has_part = select(list(each.written_parts), wants.lane[params.lane_bits :])
                m.d.comb += overlaps[at].eq(wants.reads & each.valid & has_part & (each.address == wants.address))
        is_early = named(m, "is_early", Cat(overlaps & is_unready for overlaps in self.overlaps).any())

        was_read, wanted = Signal(len(OPERANDS)), Cat(each.reads for each in self.wants)
        m.d.sync += was_read.eq((was_read | self.reads & self.granted) & ~self.starts.replicate(len(OPERANDS)))
        m.d.comb += [
            self.may_read.eq(self.offered & ~is_early & ~(self.takes_picks & is_picking)),
            self.reads.eq(wanted & ~was_read & self.may_read.replicate(len(OPERANDS))),
            self.starts.eq(self.may_read & (~wanted | was_read | self.granted).all()),
        ]
        return m
