"""The AttnRes engine."""

from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import stream

from ...hw.formats.blocks import EXPONENT_BITS, EXPONENT_MIN
from ...hw.units.attnres import AttnResParams
from ..common.block import Block, counter, flag, named, place, register, stream_ports
from ..common.fifo import SramFifo
from .blender import Blender
from .finisher import Finisher
from .scorer import Scorer
from .softmax import Softmax


class _Weighed(NamedTuple):
    """The source whose weight the softmax is showing."""

    valid: Signal
    first: Signal
    last: Signal
    overflow: Signal


class AttnResEngine(Block):
    """Mixes sources that it reads once, a beat per cycle, with no gap between sources or mixes.

    A source waits in a queue until its score is known, and is then added to a running sum. Adding the last
    source also sends the result, which starts `params.latency` cycles after that source's final beat.
    """

    sources: stream.Interface
    queries: stream.Interface
    results: stream.Interface

    def __init__(self, params: AttnResParams) -> None:
        self.params, self.arithmetic = params, params.arithmetic
        super().__init__("attnres", params, stream_ports(params.streams))

    def build(self) -> Module:
        m, params = Module(), self.params
        source: Any = self.sources.payload
        query: Any = self.queries.payload
        values = Value.cast(source.mantissas)
        queue = place(m, "queue", SramFifo(len(values) + EXPONENT_BITS, params.beats + params.score_latency))
        scorer = place(m, "scorer", Scorer(params), values=values, exponent=source.exponent)
        softmax = place(m, "softmax", Softmax(params), score=scorer.score)
        weight_used = Signal()
        weighed = self._run_scoring(m, scorer, softmax, queue.inlet.ready, weight_used)

        # A beat of zeros must not raise the sum's exponent, whatever its own is.
        exponent = named(m, "queued_exponent", Mux(values.any(), source.exponent, EXPONENT_MIN), signed(EXPONENT_BITS))
        blender = place(m, "blender", Blender(params), weight=softmax.weight, power=softmax.power, first=weighed.first)
        advance = named(m, "advance", ~self.results.valid | self.results.ready)
        m.d.comb += [
            scorer.queries.eq(query.mantissas),
            scorer.query_exponent.eq(query.exponent),
            queue.inlet.valid.eq(scorer.multiply),
            queue.inlet.payload.eq(Cat(values, exponent)),
            Cat(blender.values, blender.value_exponent).eq(queue.outlet.payload),
            queue.outlet.ready.eq(advance & weighed.valid),
            blender.enable.eq(queue.outlet.ready & queue.outlet.valid),
            weight_used.eq(blender.enable & blender.last_beat),
        ]

        blended = flag(m, "blended", blender.enable & weighed.last, advance)
        shares = {name: register(m, name, getattr(softmax, name), blender.enable) for name in ("share", "share_power")}
        finisher = place(
            m, "finisher", Finisher(params), blend=blender.blend, blend_exponent=blender.exponent, **shares
        )
        fields = {
            "mantissas": finisher.mantissas,
            "exponent": finisher.exponent,
            "overflow": finisher.overflow | register(m, "blended_overflow", weighed.overflow, blender.enable),
            "last": register(m, "blended_last", blender.last_beat, blender.enable),
        }
        m.d.comb += self.results.valid.eq(flag(m, "result_valid", blended, advance))
        for name, value in fields.items():
            m.d.comb += self.results.payload[name].eq(register(m, f"result_{name}", value, advance & blended))
        return m

    def _run_scoring(
        self, m: Module, scorer: Scorer, softmax: Softmax, queue_ready: Value, weight_used: Value
    ) -> _Weighed:
        """Moves each scoring stage on as soon as the next has room, so that waiting scores close ranks."""
        params = self.params
        _, last_beat = counter(m, "beat", params.beats, scorer.multiply)
        beat_ends = register(m, "multiplied_ends", last_beat, scorer.multiply)
        stages = {
            "multiplied": scorer.multiply,
            "summed": scorer.add,
            "normed": scorer.norm,
            "scored": scorer.scale,
            "weighed": softmax.enable,
        }
        leaves = [*list(stages.values())[1:], weight_used]
        valid, rooms = [], []
        for (name, enters), leave in zip(stages.items(), leaves, strict=True):
            valid.append(flag(m, name, enters & beat_ends if name == "summed" else enters, enters | leave))
            rooms.append(named(m, f"{name}_room", ~valid[-1] | leave))
        last = self.sources.payload.last
        for name in list(stages)[:-1]:
            last = register(m, f"{name}_last", last, stages[name])
        m.d.comb += [leave.eq(held & room) for leave, held, room in zip(leaves, valid, rooms[1:], strict=False)]
        m.d.comb += [
            scorer.multiply.eq(rooms[0] & queue_ready & self.sources.valid & self.queries.valid),
            self.sources.ready.eq(rooms[0] & queue_ready & self.queries.valid),
            self.queries.ready.eq(rooms[0] & queue_ready & self.sources.valid),
            scorer.first.eq(~flag(m, "mid_source", ~beat_ends, scorer.add)),
        ]

        # The sums have room for `sources` terms, so the mix ends there even if no source says so.
        count, overflow = Signal(range(max(2, params.sources))), Signal(reset_less=True)
        at_limit = named(m, "at_limit", count == params.sources - 1)
        m.d.comb += softmax.first.eq(count == 0)
        with m.If(softmax.enable):
            m.d.sync += [
                count.eq(Mux(last | at_limit, 0, count + 1)),
                overflow.eq(scorer.saturated | at_limit & ~last | overflow & ~softmax.first),
            ]
        first = register(m, "weighed_first", softmax.first, softmax.enable)
        return _Weighed(valid[-1], first, register(m, "weighed_last", last | at_limit, softmax.enable), overflow)
