"""One operand of the multiply-add, from its read to the lanes."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....hw.core.instructions import NIBBLE_WORDS, ROW
from ....hw.formats.blocks import ceil_log2
from ....hw.formats.weights import CODE_BITS
from ...common.block import flag, named, register, resized, select, split
from ...common.stages import StagedBlock, Stages
from ..ports import ROW_LAYOUT
from .beats import operand_layout
from .params import VectorParams


class OperandReader(StagedBlock):
    """Shows what a beat `wants` as `elements`, in the step `spread`, and keeps them until another `is_read`.

    The `stored` row comes in the cycle after the read. If the read `overlaps` earlier beats, their results are taken in
    its place, from the rows that are then `forwarded`. The last of those has just been written, in `written_lanes`.
    One that `unpacks` gives each lane a nibble of the stored words from the element on, if the beat `wants_nibbles`.
    """

    wants: data.View
    wants_nibbles: Signal
    may_read: Signal
    is_read: Signal
    stored: data.View
    overlaps: Signal
    forwarded: Sequence[Signal]
    written_lanes: Signal
    elements: Signal

    def __init__(self, params: VectorParams, *, unpacks: bool) -> None:
        self.params, self.unpacks, bits = params, unpacks, params.lanes * params.floats.width
        ports = {
            "wants": In(operand_layout(params.floats, params.widths.address)),
            **dict.fromkeys(("may_read", "is_read"), In(1)),
            "stored": In(ROW_LAYOUT),
            "elements": Out(bits),
        }
        if rows := params.forwarded_rows:
            ports |= {"overlaps": In(rows), "forwarded": In(bits).array(rows), "written_lanes": In(ROW)}
        ports |= {"wants_nibbles": In(1)} if unpacks else {}
        super().__init__("vector_operand", (params, unpacks), params.schedules.main, ports)

    def build(self) -> Module:
        m, params, wants, width = Module(), self.params, self.wants, self.params.floats.width
        stages, lane = self.stages(m), register(m, "lane", wants.lane, 1)
        row = self._newest(stages, [word[:width] for word in self.stored])
        part = named(m, "part", select(split(row, params.lanes * width), lane[params.lane_bits :]))
        element = select(split(part, width), lane[: params.lane_bits])
        is_constant = flag(m, "is_constant", self.may_read & wants.is_constant, 1)
        broadcasts = wants.broadcasts & ~self.wants_nibbles if self.unpacks else wants.broadcasts
        takes_part = flag(m, "takes_part", self.is_read & ~broadcasts, 1)
        takes_element = flag(m, "takes_element", self.is_read & broadcasts, 1)
        if self.unpacks:
            part = Mux(register(m, "takes_nibbles", self.wants_nibbles, 1), self._nibbles(m, lane), part)

        # Holding these also keeps the lanes still while other engines' rows pass on the port.
        stages["own"] = Mux(takes_part, part, stages.previous("own", len(part)))
        held = Mux(is_constant, register(m, "constant", wants.constant, 1), stages.previous("element", width))
        stages["element"] = Mux(takes_element, element, held)
        stages["broadcasts"] = takes_element | is_constant | ~takes_part & stages.previous("broadcasts", 1)
        stages.run("spread", _spread_operand)
        m.d.comb += self.elements.eq(stages["elements"])
        return m

    def _nibbles(self, m: Module, lane: Value) -> Value:
        """Returns the stored nibbles from word `lane` on, as mantissas with an exponent of zero."""
        packed = select(split(Value.cast(self.stored), ROW * CODE_BITS), lane[ceil_log2(NIBBLE_WORDS) :])
        return Cat(resized(each, self.params.floats.width) for each in split(named(m, "nibbles", packed), CODE_BITS))

    def _newest(self, stages: Stages, stored: list[Value]) -> Signal:
        m, width = stages.m, self.params.floats.width
        if not self.params.forwarded_rows:
            return named(m, "row", Cat(stored))
        inputs = {"overlapped": register(m, "overlapped", self.overlaps, 1), "written_lanes": self.written_lanes}
        stages.make(**inputs, forwarded=Cat(self.forwarded))
        stages.run("operand", _forwarded_row)
        return named(m, "row", Cat(map(Mux, stages["is_fresh"], split(stages["fresh"], width), stored)))


def _forwarded_row(_: Module, overlapped: Value, forwarded: Value, written_lanes: Value) -> dict[str, Value]:
    """The latest result that a read overlapped, and the lanes in which it stands."""
    *rows, fresh = split(forwarded, len(forwarded) // len(overlapped))
    for at in reversed(range(len(rows))):
        fresh = Mux(overlapped[at], rows[at], fresh)
    return {"fresh": fresh, "is_fresh": overlapped[:-1].any().replicate(ROW) | Mux(overlapped[-1], written_lanes, 0)}


def _spread_operand(_: Module, own: Value, element: Value, broadcasts: Value) -> dict[str, Value]:
    """Each lane's own element, or one for all."""
    return {"elements": Mux(broadcasts, element.replicate(len(own) // len(element)), own)}
