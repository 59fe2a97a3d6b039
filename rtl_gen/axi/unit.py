"""A unit on AXI4-Stream."""

from amaranth import Module, Value

from ...hw.axi import data_offsets, packed
from ...hw.params import UnitParams
from ...inputs.errors import InputError
from ..common.block import WIDEST_SIGNAL, Block
from ..common.resets import place_with_reset
from .ports import AxiTop


def check_widths(params: UnitParams) -> None:
    for stream in params.streams:
        if stream.direction == "out" and (width := packed(stream).fields[0].width) > WIDEST_SIGNAL:
            raise InputError(
                f"{params.kind}: bus=axi makes {stream.name} {width:,} bits wide, and the most is {WIDEST_SIGNAL:,}; "
                "choose a smaller size, or bus=native"
            )


class AxiStreamUnit(AxiTop):
    """A unit with each stream's fields packed into `tdata`. It adds no register and no cycle."""

    def __init__(self, params: UnitParams, unit: Block) -> None:
        self._unit, self._channels = unit, {stream: packed(stream) for stream in params.streams}
        super().__init__("axi_unit", params, [*self._channels.values()])

    def build(self) -> Module:
        m = Module()
        unit = place_with_reset(m, "unit", self._unit, ~self.rst_n, domain="bus")
        for stream, channel in self._channels.items():
            inner, outer, offsets = getattr(unit, stream.name), getattr(self, channel.name), data_offsets(stream)
            self.pass_handshake(m, channel, inner)
            for field in stream.fields:
                low, own = offsets.get(field.name), Value.cast(inner.payload[field.name])
                carrier = outer.payload.last if low is None else outer.payload.data[low : low + field.width]
                m.d.comb += own.eq(carrier) if stream.direction == "in" else carrier.eq(own)
        return m
