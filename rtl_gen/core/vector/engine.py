"""The vector engine."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ....hw.core.instructions import Finish, Vector
from ....hw.core.timeline import Activity
from ...common.block import Block, flag, named, place, register
from ...common.records import drive
from ..numbers import constant, elements
from ..ports import PickPort, ReadPort, engine_ports, pick_read, scratch_read
from .beats import footprint_layout, gated
from .finisher import Finisher, highest_exponents
from .lanes import MultiplyAdd
from .operands import OperandReader
from .params import VectorParams
from .picks import Picks
from .walker import Walker
from .writer import Writer, write_ports


class VectorEngine(Block):
    """Runs `Vector` commands, a beat per cycle: a row, or with fewer than 32 lanes a part of one.

    `reads` are for a, b and c. They and `write` must be the scratchpad's first ports, since writes never wait.

    A beat that starts in cycle t has its multiply-add in t + 1, and its finish and write in t + 2. That of a command's
    last beat is also its `finished`. `hw.core.latencies.vector_beats` counts the beats of a row. If the engine reports
    saturations, `saturates` comes with the finish of the last beat of a row that does.

    A beat begins to read in the first cycle that is all of these:
    - after the start of the beat before, whichever command that was of, and not before its own command is valid;
    - `Latencies.vector_dependency` or more after the start of each beat that writes a part which it reads;
    - two or more after the start of the last beat of a `PICK`, if its a is `PICKED`.

    It reads one row from each bank per cycle, and starts in the cycle of its last read. Operands in the same row share
    a read, and a broadcast element is read only by the first beat of each repeat and token.
    """

    commands: stream.Interface
    finished: Signal
    activity: Signal
    saturates: Signal
    reads: Sequence[ReadPort]
    write: stream.Interface
    activations: stream.Interface
    window: stream.Interface
    picks: PickPort

    def __init__(self, params: VectorParams) -> None:
        self.params = params
        ports = {
            "reads": Out(scratch_read(params.widths.address)).array(3),
            "picks": In(pick_read(params.tokens, params.ranks, params.pick_bits)),
        }
        ports |= engine_ports(Vector, params.widths, params.tokens) | write_ports(params)
        ports |= {"saturates": Out(1)} if params.reports_saturations else {}
        super().__init__("vector_engine", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        walker, picks = place(m, "walker", Walker(params)), place(m, "pick_store", Picks(params))
        wiring.connect(m, wiring.flipped(self.commands), walker.commands)
        wiring.connect(m, wiring.flipped(self.picks), picks.port)

        # Nothing stalls a beat that has started, so the stages' registers need no enables.
        reading, starts = walker.beats.payload, walker.beats.ready
        computing: Any = _delayed(m, "computing", reading)
        finishing: Any = _delayed(m, "finishing", computing.finishing)
        computes = flag(m, "computes", starts, 1)
        finishes = flag(m, "finishes", computes, 1)

        footprints = {
            "computing": self._footprint(m, "computing_footprint", computes, computing.finishing),
            "finishing": self._footprint(m, "finishing_footprint", finishes, finishing),
        }
        readers = [
            place(m, f"operand_{name}", OperandReader(params), wants=reading[name], starts=starts, **footprints)
            for name in "abc"
        ]
        is_picking = computes & computing.finishing.closes_command & (computing.finishing.finish == Finish.PICK)
        is_early = Cat(reader.is_early for reader in readers).any() | reading.takes_picks & is_picking
        may_read = named(m, "may_read", walker.beats.valid & ~is_early)
        for reader, port in zip(readers, self.reads, strict=True):
            wiring.connect(m, reader.port, wiring.flipped(port))
            m.d.comb += reader.may_read.eq(may_read)
        m.d.comb += starts.eq(may_read & Cat(reader.is_granted for reader in readers).all())

        owner = {"token": computing.finishing.token, "rank": computing.finishing.rank}
        drive(m, picks.asked, valid=computing.takes_picks, place=computing.place, **owner)
        results = self._multiply_add(m, computing, readers, picks.hits)
        computed = register(m, "computed", Cat(results), 1)
        exponents = register(m, "exponents", highest_exponents(m, params.floats, results), 1)
        self._finish(m, finishes, finishing, picks.offer, computed=computed, exponents=exponents)

        if params.forwards:
            written = register(m, "written", Cat(word[: params.floats.width] for word in self.write.payload.data), 1)
            lanes = register(m, "written_lanes", self.write.payload.strobes, 1)
            for reader in readers:
                drive(m, reader, computed=computed, written=written, written_lanes=lanes)
        m.d.comb += [
            self.finished.eq(finishes & finishing.closes_command),
            self.activity.eq(Mux(starts, Activity.WORKING, Mux(self.commands.valid, Activity.BLOCKED, Activity.IDLE))),
        ]
        return m

    def _footprint(self, m: Module, name: str, valid: Value, beat: Any) -> data.View:
        footprint: Any = Signal(footprint_layout(self.params.widths.address, self.params.parts), name=name)
        parts = gated(beat.written_parts, valid)
        drive(m, footprint, address=beat.address, parts=parts, is_plain=beat.finish == Finish.NONE)
        return footprint

    def _multiply_add(self, m: Module, beat: Any, readers: Sequence[OperandReader], hits: Value) -> list[Signal]:
        form, results = self.params.floats, []
        operands = zip(*(elements(form, reader.elements) for reader in readers), strict=True)
        for at, (a, b, c) in enumerate(operands):
            inputs = {"a": Mux(hits[at], constant(form, 1), a), "b": b, "c": c, "live": beat.finishing.live[at]}
            results.append(place(m, f"lane{at}", MultiplyAdd(form), subtract=beat.subtract, **inputs).result)
        return results

    def _finish(self, m: Module, valid: Value, beat: Any, offer: Any, **results: Value) -> None:
        finisher = place(m, "finisher", Finisher(self.params), valid=valid, beat=beat, **results)
        finished = {"words": finisher.words, "fixed": finisher.fixed, "top": finisher.top}
        writer = place(m, "writer", Writer(self.params), valid=valid, beat=beat, **finished)
        for name in write_ports(self.params):
            wiring.connect(m, getattr(writer, name), wiring.flipped(getattr(self, name)))
        if self.params.reports_saturations:
            m.d.comb += self.saturates.eq(finisher.saturates)
        drive(m, offer, valid=valid & (beat.finish == Finish.PICK), token=beat.token, rank=beat.rank)
        drive(m, offer, opens=beat.opens_pick, value=finisher.largest, pick=beat.first_pick + finisher.largest_lane)


def _delayed(m: Module, name: str, record: data.View) -> data.View:
    return data.View(record.shape(), register(m, name, record, 1))
