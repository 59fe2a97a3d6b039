"""From the walker's terms to a beat's addresses."""

from amaranth import Module
from amaranth.lib import stream

from ...common.block import Block
from ...common.records import link, stream_in, stream_out
from ..leading import ahead
from .beats import ADDRESSED, beat_layout, walked_layout
from .params import VectorParams


class Locator(Block):
    """Adds `index + steps * row_step` to each of a beat's addresses. A beat per cycle.

    If the engine leads, there are registers before the sums and after them.
    """

    walked: stream.Interface
    beats: stream.Interface

    def __init__(self, params: VectorParams) -> None:
        self.params = params
        ports = {"walked": stream_in(walked_layout(params)), "beats": stream_out(beat_layout(params))}
        super().__init__("vector_locator", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        inlet, walked = ahead(m, "terms", walked_layout(params), pipelined=params.leads)
        located, outlet = ahead(m, "located", beat_layout(params), pipelined=params.leads)
        link(m, self.walked, inlet)
        link(m, outlet, self.beats)
        m.d.comb += [located.valid.eq(walked.valid), walked.ready.eq(located.ready)]
        m.d.comb += located.payload.eq(walked.payload.beat)
        for name in ADDRESSED:
            base, terms = walked.payload.beat[name].address, walked.payload[name]
            m.d.comb += located.payload[name].address.eq(base + terms.index + terms.steps * terms.row_step)
        return m
