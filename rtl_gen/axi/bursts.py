"""Makes bursts of a chip's single-beat requests."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...hw.axi import PAGE_BITS, Gathering
from ...hw.formats.blocks import ceil_log2
from ..common.block import Block, flag, named, register
from ..common.records import moves, offer, record, stream_in, stream_out


class BurstGatherer(Block):
    """Joins beats at consecutive addresses within a 4 KB page, one per cycle, and moves them up by `base_page` pages.

    A burst is offered in the cycle that shows it to be complete. Its `len` is one less than its beats.
    """

    beats: stream.Interface
    base_page: Signal
    bursts: stream.Interface
    is_open: Signal

    def __init__(self, address_bits: int, beat_bytes: int, gathering: Gathering) -> None:
        self._offset_bits, self._gathering = ceil_log2(beat_bytes), gathering
        ports = {
            "beats": stream_in(record(addr=address_bits)),
            "base_page": In(address_bits - PAGE_BITS),
            "bursts": stream_out(record(addr=address_bits, len=ceil_log2(gathering.longest))),
            "is_open": Out(1),
        }
        super().__init__("burst_gatherer", (address_bits, beat_bytes, gathering), ports)

    def build(self) -> Module:
        m, gathering, address = Module(), self._gathering, self.beats.payload.addr
        page, place = address[PAGE_BITS:], address[self._offset_bits : PAGE_BITS]
        starts, joins = Signal(), Signal()
        first_page, first_place = register(m, "first_page", page, starts), register(m, "first_place", place, starts)
        length, waited = Signal(range(gathering.longest)), Signal(range(gathering.patience + 1))

        # Once a burst is offered, it must stay as it is until it is taken.
        offered = flag(m, "offered", self.bursts.valid & ~self.bursts.ready, 1)
        can_grow = named(m, "can_grow", self.is_open & ~offered & (length != gathering.longest - 1))
        # The sum keeps its carry, so no place follows a page's last.
        follows = named(m, "follows", (page == first_page) & (place == first_place + length + 1))
        ends = Mux(self.beats.valid, ~follows, waited == gathering.patience)
        offer(
            m,
            self.bursts,
            self.is_open & (~can_grow | ends),
            addr=Cat(Const(0, self._offset_bits), first_place, first_page + self.base_page),
            len=length,
        )
        m.d.comb += [
            self.beats.ready.eq(~self.bursts.valid | self.bursts.ready),
            joins.eq(self.beats.valid & self.is_open & ~self.bursts.valid),
            starts.eq(moves(self.beats) & ~joins),
            self.is_open.eq(flag(m, "gathering", starts, starts | moves(self.bursts))),
        ]
        m.d.sync += waited.eq(Mux(self.beats.valid, 0, waited + 1))
        with m.If(starts | joins):
            m.d.sync += length.eq(Mux(starts, 0, length + 1))
        return m
