"""Each token's picks."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....hw.formats.floats import FIXED_BITS
from ...common.block import Block, named, select, split
from ..ports import PickPort, pick_read
from .beats import beat_layout
from .params import VectorParams


class Picks(Block):
    """Holds each token's picks by rank, and the value of its latest. Reset clears them.

    `hits` marks the lanes of the beat at `asked.place` that its token picked below its rank. A valid `offer` becomes
    a pick if it `opens` a search or beats that value. Reads are combinational, and see an offer in the next cycle.
    """

    port: PickPort
    asked: data.View
    hits: Signal
    offer: data.View

    def __init__(self, params: VectorParams) -> None:
        self.params = params
        owner = {"valid": 1, "token": range(params.tokens), "rank": range(params.ranks + 1)}
        ports = {
            "port": In(pick_read(params.tokens, params.ranks, params.pick_bits)),
            "asked": In(data.StructLayout(owner | {"place": beat_layout(params)["place"].shape})),
            "hits": Out(params.lanes),
            "offer": In(data.StructLayout(owner | {"opens": 1, "value": signed(FIXED_BITS), "pick": params.pick_bits})),
        }
        super().__init__("vector_picks", params, ports)

    def build(self) -> Module:
        m, params, asked, offer = Module(), self.params, self.asked, self.offer
        picks = [Signal(params.ranks * params.pick_bits, name=f"picks{token}") for token in range(params.tokens)]
        bests = [Signal(signed(FIXED_BITS), name=f"best{token}") for token in range(params.tokens)]
        m.d.comb += self.port.picks.eq(select(picks, self.port.token))

        hits = 0
        for rank, pick in enumerate(split(named(m, "asked_picks", select(picks, asked.token)), params.pick_bits)):
            is_here = asked.valid & (asked.rank > rank) & (pick[params.lane_bits :] == asked.place)
            hits = named(m, f"hits{rank}", hits | is_here << pick[: params.lane_bits])
        m.d.comb += self.hits.eq(hits)

        wins = named(m, "wins", offer.valid & (offer.opens | (offer.value > select(bests, offer.token))))
        earlier = enumerate(split(named(m, "earlier_picks", select(picks, offer.token)), params.pick_bits))
        updated = named(m, "updated_picks", Cat(Mux(offer.rank == rank, offer.pick, pick) for rank, pick in earlier))
        for token in range(params.tokens):
            with m.If(wins & (offer.token == token)):
                m.d.sync += [picks[token].eq(updated), bests[token].eq(offer.value)]
        return m
