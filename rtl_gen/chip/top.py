"""The decode chip."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from ...hw.core.chip import START_COMMAND
from ...hw.core.isa import Source, Target
from ...hw.core.machine import Machine
from ...hw.core.trace import BUSY_UNITS
from ..common.block import Block, is_any, named, place, stream_ports
from ..common.records import drive, link, moves, offer
from ..common.resets import place_with_reset
from ..fetch.unit import FetchUnit, open_writes_port, pass_open_writes
from ..vector.engine import VectorEngine, trace_layout
from .kda_link import KdaLink
from .links import UnitLink
from .matrix_link import MatrixLink
from .mix_link import MixLink


class Core(Block):
    """One run of the chip, from reset until it `ends`. Only simulations read `trace` and `busy`."""

    mem_req: Any
    mem_rsp: Any
    ends: Signal
    answer: Signal
    trace: Any
    busy: Signal

    is_probed = True

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        ports = stream_ports(stream for stream in machine.params.streams if stream.name.startswith("mem"))
        ports |= {"ends": Out(1), "answer": Out(32), "trace": Out(trace_layout(machine)), "busy": Out(len(BUSY_UNITS))}
        super().__init__("decoder", machine, ports | open_writes_port(machine))

    def build(self) -> Module:
        m, machine = Module(), self.machine
        fetch = place(m, "fetch", FetchUnit(machine))
        pass_open_writes(m, self, fetch)
        vector = place(m, "vector", VectorEngine(machine), piece=fetch.piece, copied=fetch.parameters_copied)
        sent, sends = vector.sent.payload, named(m, "sends", moves(vector.sent))
        shared = {"sends": sends, "sent": sent, "request": vector.request}
        fetched = {"piece": fetch.piece, "group": fetch.group, "panel_copied": fetch.panel_copied}
        matrix = place(m, "mac", MatrixLink(machine), **shared, **fetched)
        units: dict[Source, UnitLink] = {}
        mix = place(m, "attnres", MixLink(machine), **shared) if machine.attnres else None
        if mix:
            units[Source.MIX] = mix
        if machine.kda:
            kda = units[Source.KDA] = place(m, "kda", KdaLink(machine), **shared)
            if machine.streams:
                link(m, fetch.states, kda.states)
                link(m, kda.new_states, fetch.new_states)
        elif machine.streams:
            offer(m, fetch.new_states, 0, word=0)
            m.d.comb += fetch.states.ready.eq(0)
        for name in ("rows", "instructions", "windows") if machine.streams else ():
            link(m, getattr(fetch, name), getattr(vector, name))

        valid, row = matrix.valid, matrix.row
        for source, unit in units.items():
            asked = named(m, f"asks_{source.name.lower()}", vector.request.source == source)
            valid, row = Mux(asked, unit.valid, valid), Mux(asked, unit.row, row)
        drive(m, vector, result_valid=valid, result_row=row)
        drive(m, fetch, picks=vector.picks, pick=vector.pick, frees_word=matrix.frees_word)
        leaves = (
            is_any(sent.target, (Target.LOGITS, Target.MEMORY)) if machine.streams else sent.target == Target.LOGITS
        )
        is_logits = named(m, "is_logits", leaves)
        offer(m, fetch.logits, vector.sent.valid & is_logits, fixed=sent.fixed)
        m.d.comb += vector.sent.ready.eq(Mux(is_logits, fetch.logits.ready, ~mix.is_full if mix else 1))
        link(m, fetch.panels, matrix.panels)
        link(m, fetch.requests, self.mem_req)
        link(m, self.mem_rsp, fetch.replies)
        busy = Cat(matrix.busy, *(units[unit].busy if unit in units else 0 for unit in (Source.KDA, Source.MIX)))
        drive(m, self, ends=fetch.ends, answer=fetch.answer, trace=vector.trace, busy=busy)
        return m


class Chip(Block):
    """A decoder that runs a memory image on command. Its core is held in reset between runs, so each starts afresh."""

    rst_n: Signal
    cmd: Any
    rsp: Any
    mem_req: Any
    mem_rsp: Any

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        ports = {"rst_n": In(1), **stream_ports(machine.params.streams), **open_writes_port(machine)}
        super().__init__("chip", machine, ports)

    def build(self) -> Module:
        m = Module()
        running, answering = Signal(reset_less=True), Signal(reset_less=True)
        core = place_with_reset(m, "core", Core(self.machine), ~running, domain="run")
        pass_open_writes(m, self, core)
        answer = Signal.like(core.answer, reset_less=True, name="answer")

        starts = moves(self.cmd) & (self.cmd.payload.data == START_COMMAND)
        ends = named(m, "ends", running & core.ends)
        m.d.sync += [
            running.eq(self.rst_n & (starts | running & ~ends)),
            answering.eq(self.rst_n & (ends | answering & ~self.rsp.ready)),
        ]
        with m.If(ends):
            m.d.sync += answer.eq(core.answer)
        offer(m, self.rsp, self.rst_n & answering, data=answer)
        link(m, core.mem_req, self.mem_req)
        link(m, self.mem_rsp, core.mem_rsp)
        m.d.comb += [
            self.cmd.ready.eq(self.rst_n & ~running & ~answering),
            self.mem_req.valid.eq(self.rst_n & running & core.mem_req.valid),
        ]
        return m
