"""The vector engine."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...hw.core.isa import OPERAND_SOURCES, REDUCTIONS, SCRATCH_TARGETS, UNIT_RESULTS, Finish, Source, Target, code_bits
from ...hw.core.machine import Machine
from ...hw.core.trace import Wait
from ...hw.formats.blocks import ceil_log2
from ...hw.formats.floats import FIXED_BITS
from ..common.block import Block, flag, is_any, named, place, register, split
from ..common.records import drive, link, offer, record, stream_in, stream_out, tally
from ..fetch.pieces import piece_layout
from .beats import beat_layout, place_fields, program_inlets, result_control, sent_layout
from .finisher import Finisher, highest_exponents, live_lanes
from .lanes import MultiplyAdd
from .numbers import constant, elements
from .operands import OperandPort, write_layout
from .sequencer import VectorSequencer
from .stores import Cache, Parameters


def request_layout(machine: Machine) -> data.StructLayout:
    """Asks for a row of a unit's result, which is `taken` in the cycle that it is used."""
    return record(**place_fields(machine), source=code_bits(Source), taken=1)


def trace_layout(machine: Machine) -> data.StructLayout:
    """The step in the first stage and what it waits for; the step that the second finishes, and its row."""
    step = machine.step_bits
    return record(step=step, wait=code_bits(Wait), finishes=1, finished_step=step, row=machine.row_bits)


class VectorEngine(Block):
    """Runs the vector program, a row per cycle: a multiply-add in one stage, a function or reduction in the next.

    A plain result can be used in the next cycle, and any other a cycle later. The engine waits for late operands
    and full queues by itself. All other units take their inputs from it and give their results to it.
    """

    piece: Any
    copied: Signal
    request: Any
    result_valid: Signal
    result_row: Signal
    sent: Any
    picks: Signal
    pick: Signal
    trace: Any
    rows: Any

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        ports = {
            "piece": In(piece_layout(machine)),
            "copied": In(1),
            "request": Out(request_layout(machine)),
            "result_valid": In(1),
            "result_row": In(machine.row_bits),
            "sent": stream_out(sent_layout(machine)),
            "picks": Out(1),
            "pick": Out(machine.index_bits),
            "trace": Out(trace_layout(machine)),
        }
        if machine.streams:
            ports |= {"rows": stream_in(record(word=machine.lanes * FIXED_BITS)), **program_inlets(machine)}
        super().__init__("vector_engine", machine, ports)

    def build(self) -> Module:
        m, machine, form = Module(), self.machine, self.machine.floats
        sequencer = place(m, "sequencer", VectorSequencer(machine))
        beats = sequencer.beats
        for name in program_inlets(machine):
            link(m, getattr(self, name), getattr(sequencer, name))
        computes, finishes, row = Signal(), Signal(), Signal(machine.row_bits, reset_less=True, name="computed_row")
        has_beat = flag(m, "has_beat", beats.valid, beats.ready)
        beat: Any = data.View(beat_layout(machine), register(m, "beat", beats.payload, beats.ready))
        next_beat = data.View(beat.shape(), named(m, "next_beat", Mux(beats.ready, beats.payload, beat)))
        has_row = flag(m, "has_row", computes, computes | finishes)
        carried = Cat(beat[name] for name in result_control(machine).members)
        control: Any = data.View(result_control(machine), register(m, "control", carried, computes))
        m.d.comb += [beats.ready.eq(~has_beat | computes), finishes.eq(has_row & self.sent.ready)]

        writing, pending, written = (
            Signal(write_layout(machine), name=name) for name in ("writing", "pending", "written")
        )
        finisher = place(
            m, "finisher", Finisher(machine), enable=finishes, control=control, row=row, written=written.row
        )
        drive(m, pending, valid=has_row & is_any(control.target, SCRATCH_TARGETS), address=control.address, row=row)
        complete = control.last_row | ~is_any(control.finish, REDUCTIONS)
        drive(m, writing, valid=finishes & pending.valid & complete, address=control.address, row=finisher.finished)
        kept = {name: register(m, f"written_{name}", writing[name], writing.valid) for name in ("address", "row")}
        drive(m, written, valid=flag(m, "has_written", 1, writing.valid), **kept)
        picking = named(m, "picking", has_row & (control.finish == Finish.PICK))
        m.d.comb += [self.picks.eq(finishes & picking & control.last_row), self.pick.eq(finisher.index)]
        passed = {name: control[name] for name in (*place_fields(machine), "target", "address")}
        fixed = finisher.fixed
        if machine.streams:
            stored = Cat(Cat(element, Const(0, FIXED_BITS - form.width)) for element in elements(form, row))
            fixed = Mux(control.target == Target.MEMORY, stored, fixed)
        offer(m, self.sent, has_row, fixed=fixed, top=finisher.top, **passed)

        caching = named(m, "caching", has_row & (control.target == Target.CACHE))
        others = self._other_rows(
            m, beat, next_beat, {"write": caching, "write_address": control.address, "written": row}
        )
        writes = {"writing": writing, "pending": pending, "written": written}
        ports = [self._operand(m, name, beat, next_beat, others, writes) for name in "abc"]
        live = live_lanes(m, "live", beat.live, machine.lanes)
        rows = zip(
            self._slid(m, ports[0].row, beat.slide), *(elements(form, port.row) for port in ports[1:]), strict=True
        )
        lanes = [
            place(m, f"lane{at}", MultiplyAdd(form), a=a, b=b, c=c, subtract=beat.subtract, live=live[at])
            for at, (a, b, c) in enumerate(rows)
        ]
        with m.If(computes):
            m.d.sync += row.eq(Cat(lane.result for lane in lanes))
        exponents = highest_exponents(m, form, [lane.result for lane in lanes])
        m.d.comb += finisher.exponents.eq(register(m, "computed_exponents", exponents, computes))

        unfinished = (
            Cat(port.is_pending for port in ports).any() & (control.finish != Finish.NONE)
            | (beat.a_source == Source.CACHE) & (caching | flag(m, "cached", caching, 1))
            | (beat.a_source == Source.PICKED) & picking
        )
        wait = self._wait(m, beat, has_beat, computes, unfinished, has_row & ~finishes)
        m.d.comb += computes.eq(wait == Wait.NOTHING)
        asked = {name: beat[name] for name in place_fields(machine)}
        drive(m, self.request, source=Mux(has_beat, beat.a_source, Source.ZERO), taken=computes, **asked)
        shown = {"finishes": finishes & complete, "finished_step": control.step, "row": finisher.finished}
        latest = Signal.like(beat.step, name="latest_step")
        if machine.streams:
            m.d.sync += latest.eq(self.trace.step)
        drive(m, self.trace, step=Mux(has_beat, beat.step, latest if machine.streams else 0), wait=wait, **shown)
        return m

    def _wait(self, m: Module, beat: Any, has_beat: Value, computes: Value, unfinished: Value, full: Value) -> Signal:
        if self.machine.streams:
            takes = named(m, "takes_row", Cat(beat[f"{name}_source"] == Source.PARAMETER for name in "abc").any())
            m.d.comb += self.rows.ready.eq(computes & takes)
            lacks_copy = takes & ~self.rows.valid
        else:
            # A copy's last bytes show at the macro's output a cycle after they are written.
            copies = tally(m, "copies", 3, flag(m, "was_copied", self.copied, 1), computes & beat.waits)
            lacks_copy = beat.waits & ~copies.any()
        reasons = {Wait.MEMORY: ~has_beat | lacks_copy, Wait.EARLIER_STEP: unfinished, Wait.ROOM: full}
        reasons |= {Wait[unit.name]: (beat.a_source == unit) & ~self.result_valid for unit in UNIT_RESULTS}
        wait: Value = Const(Wait.NOTHING.value)
        for reason, applies in reversed(reasons.items()):
            wait = Mux(applies, reason.value, wait)
        return named(m, "waits_for", wait)

    def _parameter_row(self, m: Module, next_beat: Any) -> Value:
        machine = self.machine
        if machine.streams:
            words = split(self.rows.payload.word, FIXED_BITS)
            return named(m, "copied_row", Cat(word[: machine.floats.width] for word in words))
        reads = {
            name: named(m, f"{name}_reads_parameter", next_beat[f"{name}_source"] == Source.PARAMETER) for name in "abc"
        }
        return place(
            m,
            "parameters",
            Parameters(machine),
            piece=self.piece,
            read=Cat(reads.values()).any(),
            address=Mux(reads["a"], next_beat.a_address, Mux(reads["b"], next_beat.b_address, next_beat.c_address)),
            packing=next_beat.packing,
            point=next_beat.parameter_point,
        ).row

    def _other_rows(self, m: Module, beat: Any, next_beat: Any, cache_write: dict[str, Value]) -> dict[Source, Value]:
        machine, form, parameters = self.machine, self.machine.floats, self._parameter_row(m, next_beat)
        picked, lane_bits = register(m, "picked", self.pick, self.picks), ceil_log2(machine.lanes)
        hits = named(m, "hits", ((picked[lane_bits:] == beat.row) << picked[:lane_bits])[: machine.lanes])
        rows = {
            Source.PARAMETER: parameters,
            Source.PICKED: Cat(Mux(hit, constant(form, 1), constant(form, 0)) for hit in hits),
        }
        if machine.depths.cache_per_position:
            reading = {"read": next_beat.a_source == Source.CACHE, "address": next_beat.a_address}
            rows[Source.CACHE] = place(m, "cache", Cache(machine), **cache_write, **reading).row
        return rows

    def _operand(
        self, m: Module, name: str, beat: Any, next_beat: Any, others: dict[Source, Value], writes: dict[str, Any]
    ) -> OperandPort:
        depths, source = self.machine.depths, beat[f"{name}_source"]
        other_row = self.result_row if name == "a" else others[Source.PARAMETER]
        for kind, row in others.items() if name == "a" else ():
            assert kind in OPERAND_SOURCES[name]
            other_row = Mux(source == kind, row, other_row)
        return place(
            m,
            f"operand_{name}",
            OperandPort(self.machine, depths.scratch + depths.state * (name == "c")),
            next_read=next_beat[f"{name}_source"] == Source.SCRATCH,
            next_address=next_beat[f"{name}_address"],
            other_row=other_row,
            constant=0 if name == "a" else beat[f"{name}_constant"],
            **{field: beat[f"{name}_{field}"] for field in ("source", "address", "scalar", "lane")},
            **writes,
        )

    def _slid(self, m: Module, row: Value, slide: Value) -> list[Value]:
        machine, form = self.machine, self.machine.floats
        if not machine.slides:
            return elements(form, row)
        distance = named(m, "distance", Mux(slide.any(), slide, machine.lanes)[: ceil_log2(machine.lanes) + 1])
        zeros = constant(form, 0).replicate(machine.lanes)
        window: Value = Cat(zeros, row, zeros)
        for bit in reversed(range(len(distance))):
            step = form.width << bit
            window = named(m, f"window{bit}", Mux(distance[bit], window[step:], window[:-step]))
        return elements(form, window[: machine.row_bits])
