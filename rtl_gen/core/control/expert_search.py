"""Finds the next expert that a step's tokens have picked."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...common.block import Block, named


class ExpertSearch(Block):
    """While it `runs`, it looks at the `picks` of one `token` in each cycle, from token 0 to the last of `tokens`.

    In the cycle in which it `ends`, `expert` is the lowest pick from `lowest` on among the first `ranks`, unless there
    is `none`. From the next cycle on, `routed` marks the tokens that have that pick, and `count` is their number.
    """

    runs: Signal
    lowest: Signal
    tokens: Signal
    ranks: Signal
    token: Signal
    picks: data.View
    ends: Signal
    none: Signal
    expert: Signal
    routed: Signal
    count: Signal

    def __init__(self, tokens: int, ranks: int, pick_bits: int) -> None:
        ports = {
            "runs": In(1),
            "lowest": In(pick_bits + 1),
            "tokens": In(range(tokens + 1)),
            "ranks": In(range(ranks + 1)),
            "token": Out(range(tokens)),
            "picks": In(data.ArrayLayout(pick_bits, ranks)),
            "ends": Out(1),
            "none": Out(1),
            "expert": Out(pick_bits),
            "routed": Out(tokens),
            "count": Out(range(tokens + 1)),
        }
        super().__init__("expert_search", (tokens, ranks, pick_bits), ports)

    def build(self) -> Module:
        m, token = Module(), Signal.like(self.token, name="searched_token")
        is_first = named(m, "is_first", token == 0)
        # A top bit that is set puts a pick out of the running.
        entries: list[Value] = []
        for rank in range(len(self.picks)):
            pick = self.picks[rank]
            counts = named(m, f"counts{rank}", self.tokens.any() & (self.ranks > rank) & (pick >= self.lowest))
            entries.append(Cat(Mux(counts, pick, 0), ~counts))
        own = _least(m, entries)
        best = Signal(len(own), reset_less=True)
        leads = named(m, "leads", is_first | (own < best))
        joins = named(m, "joins", ~own[-1] & (leads | (own == best)))
        least = named(m, "least", Mux(leads, own, best))
        routed, count = Signal.like(self.routed, name="routed_tokens"), Signal.like(self.count, name="routed_count")
        with m.If(self.runs):
            m.d.sync += [
                token.eq(Mux(self.ends, 0, token + 1)),
                best.eq(least),
                routed.eq(Mux(leads, 0, routed) | Cat(joins, Const(0, len(routed) - 1)) << token),
                count.eq(Mux(leads, 0, count) + joins),
            ]
        m.d.comb += [
            self.token.eq(token),
            self.ends.eq(token + 1 >= self.tokens),
            Cat(self.expert, self.none).eq(least),
            self.routed.eq(routed),
            self.count.eq(count),
        ]
        return m


def _least(m: Module, entries: list[Value]) -> Value:
    while len(entries) > 1:
        a, b, *rest = entries
        entries = [*rest, named(m, f"lesser{len(rest)}", Mux(b < a, b, a))]
    return entries[0]
