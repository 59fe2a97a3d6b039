"""Finds the next expert that a step's tokens have picked."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...common.block import Block, flag, named, register


class ExpertSearch(Block):
    """While it `runs`, it looks at the `picks` of one `token` in each cycle, from token 0 to the last of `tokens`.

    In the cycle in which it `ends`, `expert` is the lowest pick from `lowest` on among the first `ranks`, unless there
    is `none`. From the next cycle on, `routed` marks the tokens that have that pick, and `count` is their number.
    If it is `registered`, it ends two cycles after it has looked at the last token, and otherwise in the same cycle.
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

    def __init__(self, tokens: int, ranks: int, pick_bits: int, *, registered: bool) -> None:
        self.registered = registered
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
        super().__init__("expert_search", (tokens, ranks, pick_bits, registered), ports)

    def build(self) -> Module:
        m, token, has_asked_all = Module(), Signal.like(self.token, name="searched_token"), Signal()

        def later(name: str, value: Value) -> Value:
            return register(m, name, value, 1) if self.registered else value

        asks, is_last = named(m, "asks", self.runs & ~has_asked_all), named(m, "is_last", token + 1 >= self.tokens)
        with m.If(asks):
            m.d.sync += token.eq(Mux(is_last, 0, token + 1))
        merges, ends, merged_token = asks, is_last, later("merged_token", later("sifted_token", token))
        if self.registered:
            merges = flag(m, "merges", flag(m, "sifts", asks, 1), 1)
            sifts_last = flag(m, "sifts_last", asks & is_last, 1)
            ends = flag(m, "merges_last", sifts_last, 1)
            m.d.comb += has_asked_all.eq(sifts_last | ends)

        # A top bit that is set puts a pick out of the running.
        entries, lowest = list[Value](), later("held_lowest", self.lowest)
        for rank in range(len(self.picks)):
            pick = later(f"pick{rank}", self.picks[rank])
            is_searched = later(f"is_searched{rank}", self.tokens.any() & (self.ranks > rank))
            counts = named(m, f"counts{rank}", is_searched & (pick >= lowest))
            entries.append(Cat(Mux(counts, pick, 0), ~counts))
        own = later("own", _least(m, entries))

        best = Signal(len(own), reset_less=True)
        leads = named(m, "leads", (merged_token == 0) | (own < best))
        joins = named(m, "joins", ~own[-1] & (leads | (own == best)))
        least = named(m, "least", Mux(leads, own, best))
        routed, count = Signal.like(self.routed, name="routed_tokens"), Signal.like(self.count, name="routed_count")
        with m.If(merges):
            m.d.sync += [
                best.eq(least),
                routed.eq(Mux(leads, 0, routed) | Cat(joins, Const(0, len(routed) - 1)) << merged_token),
                count.eq(Mux(leads, 0, count) + joins),
            ]
        m.d.comb += [
            self.token.eq(token),
            self.ends.eq(ends),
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
