"""The vector engine."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ....hw.core.instructions import Finish, Vector
from ....hw.core.vector_stages import BRANCH_STEP
from ...common.block import Block, named, place, register, split
from ...common.records import drive, join
from ..activity import activity_of
from ..numbers import constant, elements
from ..ports import ELEMENT_BITS, PickPort, ReadPort, engine_ports, pick_read, scratch_read
from .finisher import BeatStages, finish
from .issue import OPERANDS, Issue
from .lanes import MultiplyAdd
from .locator import Locator
from .operands import OperandReader
from .params import VectorParams
from .picks import Picks
from .walker import Walker
from .writer import Writer, write_ports


class VectorEngine(Block):
    """Runs `Vector` commands, a beat per cycle: a row, or with fewer than 32 lanes a part of one.

    `reads` are for a, b and c. They and `write` must be the scratchpad's first ports, since writes never wait.

    A beat writes `Latencies.vector_write` cycles after it starts, which for a command's last beat is also its
    `finished`. `hw.core.latencies.vector_beats` counts the beats of a row. If the engine reports saturations,
    `saturates` comes with the write of the last beat of a row that does.

    A beat begins to read in the first cycle that is all of these:
    - after the start of the beat before, whichever command that was of;
    - not before its own command is valid or, if the engine leads, has been so for its lead and has its permit;
    - `Latencies.vector_dependency` or more after the start of each beat that writes a part which it reads;
    - not before the write of the last beat of a `PICK`, if its a is `PICKED`.

    It reads one row from each bank per cycle, and starts in the cycle of its last read. Operands in the same row share
    a read, and a broadcast element is read only by the first beat of each repeat and token.
    """

    commands: stream.Interface
    permits: stream.Interface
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
            "reads": Out(scratch_read(params.widths.address)).array(len(OPERANDS)),
            "picks": In(pick_read(params.tokens, params.ranks, params.pick_bits)),
        }
        ports |= engine_ports(Vector, params.widths, params.tokens, leads=params.leads) | write_ports(params)
        ports |= {"saturates": Out(1)} if params.reports_saturations else {}
        super().__init__("vector_engine", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        walker, locator = place(m, "walker", Walker(params)), place(m, "locator", Locator(params))
        picks, issue = place(m, "pick_store", Picks(params)), place(m, "issue", Issue(params))
        wiring.connect(m, wiring.flipped(self.commands), walker.commands)
        join(m, walker.walked, locator.walked)
        wiring.connect(m, wiring.flipped(self.picks), picks.port)

        reading = locator.beats.payload
        stages = BeatStages(m, params, issue.starts, reading.finishing)
        readers = self._read(stages, locator.beats, issue)
        self._multiply_add(stages, reading, readers, picks)
        self._write(stages, picks.offer)
        if params.forwarded_rows:
            self._forward(stages, issue, readers)
        return m

    def _read(self, stages: BeatStages, beats: stream.Interface, issue: Issue) -> list[OperandReader]:
        m, reading, readers = stages.m, beats.payload, []
        is_permitted = (self.permits if self.params.leads else self.commands).valid
        drive(m, issue, offered=beats.valid & is_permitted, takes_picks=reading.takes_picks)
        m.d.comb += [
            beats.ready.eq(issue.starts),
            self.activity.eq(activity_of(working=issue.starts, blocked=is_permitted)),
        ]
        if self.params.leads:
            m.d.comb += self.permits.ready.eq(issue.starts & reading.finishing.closes_command)
        for stage, earlier in enumerate(issue.earlier):
            _copy_fields(m, earlier, stages.beat_in(stage), valid=stages.valid_in(stage))
        for at, (name, port) in enumerate(zip(OPERANDS, self.reads, strict=True)):
            _copy_fields(m, issue.wants[at], reading[name])
            drive(m, port, valid=issue.reads[at], address=reading[name].address)
            m.d.comb += issue.granted[at].eq(port.ready)
            inputs = {"may_read": issue.may_read, "is_read": port.valid & port.ready, "stored": port.data}
            reader = OperandReader(self.params, unpacks=self.params.reads_nibbles and name == "c")
            inputs |= {"wants_nibbles": reading.nibbles} if reader.unpacks else {}
            readers.append(place(m, f"operand_{name}", reader, wants=reading[name], **inputs))
        return readers

    def _multiply_add(
        self, stages: BeatStages, reading: data.View, readers: Sequence[OperandReader], picks: Picks
    ) -> None:
        m, form, results = stages.m, self.params.floats, []
        takes_picks, at_place = (register(m, name, reading[name], 1) for name in ("takes_picks", "place"))
        drive(m, picks.asked, valid=takes_picks, place=at_place, token=stages.beat.token, rank=stages.beat.rank)
        stages.make(hits=picks.hits, subtract=register(m, "subtract", reading.subtract, 1))
        stages.enter("spread")
        stages.make(**{name: reader.elements for name, reader in zip(OPERANDS, readers, strict=True)})
        stages.enter("lane_product_rows")
        for at, (a, b, c) in enumerate(zip(*(elements(form, stages[name]) for name in OPERANDS), strict=True)):
            inputs = {"a": Mux(stages["hits"][at], constant(form, 1), a), "b": b, "c": c, "live": stages.beat.live[at]}
            lane = place(m, f"lane{at}", MultiplyAdd(form, stages.schedule), subtract=stages["subtract"], **inputs)
            results.append(lane.result)
        stages.enter("lane_round")
        stages["computed"] = Cat(results)

    def _write(self, stages: BeatStages, offer: data.View) -> None:
        m, (words, largest, saturates) = stages.m, finish(stages)
        writer, valid, beat = Writer(self.params), stages.valid, stages.beat
        first = len(stages.schedule.cuts) - len(writer.schedule.cuts)
        early = {name: stages.in_stage(name, first) for name in ("unfinished", "top")}
        place(m, "writer", writer, valid=stages.valid_in(first), beat=stages.beat_in(first), words=words, **early)
        for name in write_ports(self.params):
            wiring.connect(m, getattr(writer, name), wiring.flipped(getattr(self, name)))
        if self.params.reports_saturations:
            m.d.comb += self.saturates.eq(saturates)
        drive(m, offer, valid=valid & (beat.finish == Finish.PICK), token=beat.token, rank=beat.rank)
        drive(m, offer, opens=beat.opens_pick, value=largest.largest, pick=beat.first_pick + largest.lane)
        m.d.comb += self.finished.eq(valid & beat.closes_command)

    def _forward(self, stages: BeatStages, issue: Issue, readers: Sequence[OperandReader]) -> None:
        """Gives the readers the row in each register from the multiply-add to the write, and the row just written."""
        m, schedule, write, first = stages.m, stages.schedule, self.write.payload, self.params.schedules.forward

        def as_elements(words: Value) -> Value:
            return Cat(word[: self.params.floats.width] for word in split(words, ELEMENT_BITS))

        rows = [
            stages.in_stage("computed", stage)
            if stage <= schedule.stage_of(BRANCH_STEP)
            else named(m, f"forwarded{stage}", as_elements(stages.in_stage("unfinished", stage)))
            for stage in range(first, len(schedule.cuts) + 1)
        ]
        rows.append(register(m, "written", as_elements(write.data), 1))
        lanes = register(m, "written_lanes", write.strobes, 1)
        for reader, overlaps in zip(readers, issue.overlaps, strict=True):
            drive(m, reader, overlaps=overlaps[first - 1 :], written_lanes=lanes)
            m.d.comb += [port.eq(row) for port, row in zip(reader.forwarded, rows, strict=True)]


def _copy_fields(m: Module, record: data.View, source: data.View, **others: Value) -> None:
    drive(m, record, **{name: others[name] if name in others else source[name] for name, _ in record.shape()})
