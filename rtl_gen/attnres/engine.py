"""The AttnRes engine."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import stream

from ...hw.formats.blocks import EXPONENT_BITS, EXPONENT_MIN
from ...hw.units.attnres import AttnResParams
from ..common.block import Block, counter, named, place, stream_ports
from ..common.fifo import SramFifo
from ..common.pacing import PacedStages
from ..common.port_registers import inner_streams
from .blender import Blender
from .finisher import Finisher
from .scorer import Scorer
from .softmax import Softmax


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
        sources, queries, results = inner_streams(m, self, params.streams, registered=params.registered_ports)
        stages, values = PacedStages(m, params.schedule), Value.cast(sources.payload.mantissas)
        depth = params.beats + params.score_latency
        queue = place(m, "queue", SramFifo(len(values) + EXPONENT_BITS, depth, params.memories_ports))
        # A beat of zeros must not raise the sum's exponent, whatever its own is.
        exponent = Mux(values.any(), sources.payload.exponent, EXPONENT_MIN)
        m.d.comb += [
            queue.inlet.valid.eq(stages.enable()),
            queue.inlet.payload.eq(Cat(values, named(m, "queued_exponent", exponent, signed(EXPONENT_BITS)))),
            queue.outlet.ready.eq(stages.enable("dequeue")),
        ]
        beat, source_ends = counter(m, "beat", params.beats, stages.enable())
        stages.make(first_beat=beat == 0, source_ends=source_ends, marked_last=sources.payload.last)
        scorer = stages.place(
            "scorer",
            Scorer(params),
            values=values,
            exponent=sources.payload.exponent,
            queries=queries.payload.mantissas,
            query_exponent=queries.payload.exponent,
            first=stages.at("align", "first_beat"),
            pending=stages.is_offered("accumulate"),
        )
        stages.enter("fix")
        stages.make(score=scorer.score, saturated=scorer.saturated)
        self._count_sources(stages)
        self._mix(stages, Value.cast(queue.outlet.payload))

        ready, has_result = stages.pace(
            sources.valid & queries.valid,
            results.ready,
            needs={"beat_rows": queue.inlet.ready, "dequeue": queue.outlet.valid},
            passes={"accumulate": stages.at("accumulate", "source_ends"), "blend": stages.at("blend", "last_source")},
            finishes={"dequeue": stages.at("dequeue", "last")},
        )
        m.d.comb += [
            sources.ready.eq(ready & queries.valid),
            queries.ready.eq(ready & sources.valid),
            results.valid.eq(has_result),
            *(results.payload[field.name].eq(stages.result(field.name)) for field in params.streams[-1].fields),
        ]
        return m

    def _count_sources(self, stages: PacedStages) -> None:
        """The sums have room for `sources` terms, so the mix ends there even if no source says so."""
        m, count = stages.m, Signal(range(max(2, self.params.sources)))
        stages.enter("exp2_lookup")
        first, at_limit = named(m, "first_source", count == 0), named(m, "at_limit", count == self.params.sources - 1)
        earlier = stages.previous("mix_overflow", 1)
        stages.make(
            first_source=first,
            last_source=stages["marked_last"] | at_limit,
            mix_overflow=stages["saturated"] | at_limit & ~stages["marked_last"] | earlier & ~first,
        )
        with m.If(stages.enable()):
            m.d.sync += count.eq(Mux(stages["last_source"], 0, count + 1))

    def _mix(self, stages: PacedStages, queued: Value) -> None:
        """Turns a source's score and its queued beats into the fields of a result, which `round` makes."""
        params = self.params
        softmax = stages.place("softmax", Softmax(params), score=stages["score"], first=stages["first_source"])
        stages.enter("dequeue")
        last_beat = counter(stages.m, "blended_beat", params.beats, stages.enable())[1]
        stages["last"] = last_beat
        beat = {"values": queued[:-EXPONENT_BITS], "value_exponent": queued[-EXPONENT_BITS:]}
        weight = {"weight": softmax.weight, "power": softmax.power, "first": stages["first_source"]}
        blender = stages.place("blender", Blender(params), **beat, **weight)

        share = {"share": softmax.share, "share_power": softmax.share_power}
        finisher = stages.place(
            "finisher", Finisher(params), blend=blender.blend, blend_exponent=blender.exponent, **share
        )
        stages.enter("round")
        stages.make(
            mantissas=finisher.mantissas,
            exponent=finisher.exponent,
            overflow=finisher.overflow | stages["mix_overflow"],
        )
