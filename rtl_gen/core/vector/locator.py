"""From the walker's terms to a beat's addresses."""

from typing import Any

from amaranth import Module, Value
from amaranth.lib import stream
from amaranth.lib.wiring import flipped

from ...common.block import Block, flag, place, register
from ...common.records import join, link, stream_in, stream_out
from ..results import SkidBuffer
from .beats import ADDRESSED, beat_layout, walked_layout
from .params import VectorParams


class Locator(Block):
    """Adds `index + steps * row_step` to each of a beat's addresses. A beat per cycle.

    If the engine leads, there is a register before the sums and one after, and `walked.ready` comes from registers.
    """

    walked: stream.Interface
    beats: stream.Interface

    def __init__(self, params: VectorParams) -> None:
        self.params = params
        ports = {"walked": stream_in(walked_layout(params)), "beats": stream_out(beat_layout(params))}
        super().__init__("vector_locator", params, ports)

    def build(self) -> Module:
        m, leads = Module(), self.params.leads
        walked = _registered(m, "walked", self.walked) if leads else self.walked
        located: Any = stream.Signature(beat_layout(self.params)).create(path=("located",))
        m.d.comb += [located.valid.eq(walked.valid), walked.ready.eq(located.ready)]
        m.d.comb += located.payload.eq(walked.payload.beat)
        for name in ADDRESSED:
            base, terms = walked.payload.beat[name].address, walked.payload[name]
            m.d.comb += located.payload[name].address.eq(base + terms.index + terms.steps * terms.row_step)
        if leads:
            skid = place(m, "skid", SkidBuffer(len(Value.cast(located.payload))))
            link(m, located, skid.inlet)
            link(m, _registered(m, "offered", skid.outlet), self.beats)
        else:
            join(m, located, flipped(self.beats))
        return m


def _registered(m: Module, name: str, inlet: Any) -> Any:
    outlet: Any = stream.Signature(inlet.payload.shape()).create(path=(f"{name}_out",))
    m.d.comb += [
        inlet.ready.eq(~outlet.valid | outlet.ready),
        outlet.valid.eq(flag(m, f"has_{name}", inlet.valid, inlet.ready)),
        Value.cast(outlet.payload).eq(register(m, f"{name}_beat", inlet.payload, inlet.ready)),
    ]
    return outlet
