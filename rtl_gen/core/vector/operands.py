"""One operand of the multiply-add, from its read to the lanes."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....hw.core.instructions import ROW
from ...common.block import Block, flag, named, register, select, split
from ..ports import ReadPort, scratch_read
from .beats import footprint_layout, operand_layout
from .params import VectorParams


class OperandReader(Block):
    """Reads what the next beat `wants`, and shows it as `elements` from the following cycle until that beat has run.

    The scratchpad does not yet show what the beats now `computing` and `finishing` will write. `is_early` says that the
    operand must wait for one of them. Otherwise their results are taken, a cycle later, from `computed` and `written`.
    The read is made once the beat `may_read`, and `is_granted` stays high from then until the beat `starts`.
    """

    wants: data.View
    computing: data.View
    finishing: data.View
    is_early: Signal
    may_read: Signal
    is_granted: Signal
    starts: Signal
    port: ReadPort
    computed: Signal
    written: Signal
    written_lanes: Signal
    elements: Signal

    def __init__(self, params: VectorParams) -> None:
        self.params, address, bits = params, params.widths.address, params.lanes * params.floats.width
        ports = {
            "wants": In(operand_layout(params.floats, address)),
            **dict.fromkeys(("computing", "finishing"), In(footprint_layout(address, params.parts))),
            "is_early": Out(1),
            "may_read": In(1),
            "is_granted": Out(1),
            "starts": In(1),
            "port": Out(scratch_read(address)),
            "elements": Out(bits),
        }
        ports |= {"computed": In(bits), "written": In(bits), "written_lanes": In(ROW)} if params.forwards else {}
        super().__init__("vector_operand", params, ports)

    def build(self) -> Module:
        m, params, wants, port = Module(), self.params, self.wants, self.port
        was_read, width = Signal(), params.floats.width
        is_read = named(m, "is_read", port.valid & port.ready)
        m.d.sync += was_read.eq((was_read | is_read) & ~self.starts)
        m.d.comb += [
            port.valid.eq(self.may_read & wants.reads & ~was_read),
            port.address.eq(wants.address),
            self.is_granted.eq(~wants.reads | was_read | port.ready),
        ]

        lane = register(m, "lane", wants.lane, 1)
        row = self._newest(m, [word[:width] for word in port.data])
        part = named(m, "part", select(split(row, params.lanes * width), lane[params.lane_bits :]))
        element = select(split(part, width), lane[: params.lane_bits])
        is_constant = flag(m, "is_constant", self.may_read & wants.is_constant, 1)
        element = named(m, "element", Mux(is_constant, register(m, "constant", wants.constant, 1), element))
        takes_part = flag(m, "takes_part", is_read & ~wants.broadcasts, 1)
        takes_element = flag(m, "takes_element", is_read & wants.broadcasts, 1) | is_constant
        # This also keeps the lanes still while other engines' rows pass on the port.
        held = register(m, "held", self.elements, 1)
        m.d.comb += self.elements.eq(Mux(takes_element, element.replicate(params.lanes), Mux(takes_part, part, held)))
        return m

    def _newest(self, m: Module, stored: list[Value]) -> Signal:
        """The row that was read, with what had not yet been written to it. Also drives `is_early`."""
        params, wants = self.params, self.wants

        def is_written_by(name: str, beat: Any) -> Signal:
            has_part = select(list(beat.parts), wants.lane[params.lane_bits :])
            return named(m, name, wants.reads & has_part & (beat.address == wants.address))

        is_computing = is_written_by("is_computing", self.computing)
        is_finishing = is_written_by("is_finishing", self.finishing)
        if not params.forwards:
            m.d.comb += self.is_early.eq(is_computing | is_finishing)
            return named(m, "row", Cat(stored))
        m.d.comb += self.is_early.eq(is_computing & ~self.computing.is_plain)
        was_written = named(m, "was_written", Mux(register(m, "was_finishing", is_finishing, 1), self.written_lanes, 0))
        merged = Cat(map(Mux, was_written, split(self.written, params.floats.width), stored))
        return named(m, "row", Mux(register(m, "was_computing", is_computing, 1), self.computed, merged))
