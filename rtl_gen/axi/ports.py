"""What every top module on AXI shares."""

from collections.abc import Sequence

from amaranth import Module, Signal
from amaranth.lib import stream, wiring

from ...hw.axi import Channel
from ...hw.streams import Stream
from ..common.block import Block, stream_ports


class AxiTop(Block):
    """A block with AXI's signal names and its active-low reset."""

    port_separator = Channel.separator
    rst_n: Signal

    def __init__(self, label: str, key: object, channels: Sequence[Stream], **others: wiring.Member) -> None:
        super().__init__(label, key, {"rst_n": wiring.In(1), **stream_ports(channels), **others})

    def pass_handshake(self, m: Module, channel: Stream, inner: stream.Interface) -> None:
        """AXI wants valid low all through a reset, and so also before its first clock edge."""
        outer = getattr(self, channel.name)
        source, sink = (outer, inner) if channel.direction == "in" else (inner, outer)
        m.d.comb += [
            sink.valid.eq(source.valid if channel.direction == "in" else source.valid & self.rst_n),
            source.ready.eq(sink.ready),
        ]
