"""The sequencer, which runs scalar instructions and dispatches the others."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import (
    BRANCHES,
    FACTOR_BITS,
    KINDS,
    MOST_UNFINISHED,
    NO_EXPERT,
    SATURATING,
    Engine,
    Op,
    Scalar,
)
from ....hw.core.latencies import Latencies
from ....hw.core.repertoire import Repertoire
from ....hw.formats.blocks import ceil_log2
from ...common.apart import add_apart
from ...common.arithmetic import is_plain
from ...common.block import Block, is_any, named, place, register, select
from ...common.heap import BitHeap
from ...common.records import drive, record, tally
from ...common.sram import Sram
from ..ports import ELEMENT_BITS, PickPort, pick_read, table_write
from .expert_search import ExpertSearch
from .ports import COUNTS, Instructions, body_layout, instruction_layout, instruction_port
from .register_file import RegisterFile, chosen

_Opcode: Any = IntEnum("Opcode", [kind.__name__ for kind in KINDS], start=0)


@dataclass(frozen=True, kw_only=True)
class SequencerParams:
    """Most fields are those of a `Build`. Commands go to the `engines`, and an instruction has `body_bits`."""

    widths: FieldWidths
    repertoire: Repertoire
    engines: tuple[Engine, ...]
    body_bits: int
    step_bits: int
    tokens: int
    ranks: int
    pick_bits: int
    table_entries: int
    latencies: Latencies


class Sequencer(Block):
    """Takes an instruction in each cycle, even one that reads the result of the one before.

    A command is `dispatched`, with its `values` and the pulses that it is `owed`, in the first cycle in which its
    engine's queue has `room` and fewer than `MOST_UNFINISHED` of its commands were unfinished when the cycle began.
    A scalar instruction starts in the cycle after the last pulse that it waits for, at the soonest, and takes its
    `Latencies.scalar_cycles`. Its operands stay as they are meanwhile, so the registers on its way need no enable.
    `Op.WRITE` waits while the load engine writes. From the start of `Op.END` on, it `ends` with its `answer`.
    `Op.SATURATIONS` has counted the bits of `saturates` up to the cycle before its start.
    """

    instructions: Instructions
    room: Signal
    finished: Signal
    saturates: Signal
    dispatched: Signal
    values: data.View
    owed: data.View
    picks: PickPort
    table: stream.Interface
    ends: Signal
    answer: Signal

    def __init__(self, params: SequencerParams) -> None:
        self.params, widths = params, params.widths
        ports = {
            "instructions": In(instruction_port(instruction_layout(widths, params.body_bits), params.step_bits)),
            **dict.fromkeys(("room", "finished"), In(len(Engine))),
            "dispatched": Out(len(Engine)),
            "values": Out(record(**dict.fromkeys("xyz", widths.wide), w=widths.count, routed_tokens=params.tokens)),
            "owed": Out(COUNTS),
            "picks": Out(pick_read(params.tokens, params.ranks, params.pick_bits)),
            "table": In(table_write(widths.address)),
            "ends": Out(1),
            "answer": Out(widths.word),
        }
        ports |= {"saturates": In(len(SATURATING))} if Op.SATURATIONS in params.repertoire.ops else {}
        super().__init__("sequencer", params, ports)

    def build(self) -> Module:
        m, params, program = Module(), self.params, self.instructions
        layout = body_layout(Scalar, params.widths)
        scalar = Signal(layout)
        m.d.comb += scalar.eq(program.word.body[: layout.size])
        self._dispatch(m)
        is_scalar = named(m, "opcode", program.word.opcode, _Opcode) == KINDS.index(Scalar)
        runs = named(m, "runs", program.valid & is_scalar & ~Value.cast(self.owed).any())
        is_op = {op: named(m, f"is_{op.name.lower()}", scalar.op == op) for op in params.repertoire.ops}

        def is_among(*ops: Op) -> Value:
            return Cat(is_op[op] for op in ops if op in is_op).any()

        slow_ops = [op for op in is_op if op != Op.NEXT_EXPERT and params.latencies.scalar_cycles(op) > 1]
        has_begun = Signal()
        begins = named(m, "begins", runs & is_among(*slow_ops) & ~has_begun)
        m.d.sync += has_begun.eq(begins)

        x, y, wide = self.values.x, self.values.y, params.widths.wide
        addends = Mux(is_among(Op.ADD, Op.SUBTRACT, *BRANCHES), y, 0), Mux(is_among(Op.SUBTRACT), 0, scalar.immediate)
        right = named(m, "right", addends[0] + addends[1], x.shape())
        total, difference = named(m, "total", x + right, x.shape()), named(m, "difference", x - right)
        is_equal, is_below = named(m, "is_equal", x == right), difference[-1]
        ranked = [self.picks.picks[rank] for rank in range(min(params.ranks, params.repertoire.picked_ranks))]
        results = {
            Op.ADD: total,
            Op.SUBTRACT: difference[:wide],
            Op.MULTIPLY: self._multiply(m, scalar.immediate, is_staged=Op.MULTIPLY in slow_ops),
            Op.MINIMUM: Mux(is_below, x, right),
            Op.PICK: select(ranked, scalar.immediate[: ceil_log2(len(ranked))]) if ranked else Const(0),
        }
        holds, searched = [is_among(Op.END), begins], Const(0)
        if params.table_entries:
            results[Op.READ], waits = self._table(m, total, begins & is_among(Op.READ), runs & is_among(Op.WRITE))
            holds.append(waits)
        if Op.SATURATIONS in is_op:
            results[Op.SATURATIONS] = saturations = Signal(ELEMENT_BITS, name="saturations")
            pulses = Signal.like(self.saturates, name="saturated")
            m.d["sync" if Op.SATURATIONS in slow_ops else "comb"] += pulses.eq(self.saturates)
            m.d.sync += saturations.eq(saturations + sum(pulses[at] for at in range(len(SATURATING))))
        if Op.NEXT_EXPERT in is_op and params.ranks:
            search = self._search(m, runs & is_op[Op.NEXT_EXPERT], scalar.immediate)
            results |= {Op.NEXT_EXPERT: Mux(search.none, NO_EXPERT, search.expert), Op.ROUTED: search.count}
            holds.append(search.runs & ~search.ends)
            searched = search.token
        if Op.PICK in slow_ops:
            token = Mux(has_begun, register(m, "picked_token", x[: len(self.picks.token)], 1), searched)
        else:
            token = Mux(is_among(Op.NEXT_EXPERT), searched, x)

        completes = named(m, "completes", runs & ~Cat(holds).any())
        result = named(m, "result", chosen((is_op[op], results[op][:wide]) for op in is_op if op in results), x.shape())
        self._registers(m, scalar.result, result, completes & ~is_among(Op.WRITE, *BRANCHES))
        verdicts = zip(BRANCHES, (is_equal, ~is_equal, is_below, ~is_below), strict=True)
        jumps = runs & chosen((is_among(op), verdict) for op, verdict in verdicts)
        drive(m, program, done=completes | self.dispatched.any(), jumps=jumps, target=scalar.target)
        drive(m, self, ends=runs & is_among(Op.END), answer=scalar.immediate)
        m.d.comb += [self.picks.token.eq(token), self.table.ready.eq(1)]
        return m

    def _dispatch(self, m: Module) -> None:
        program = self.instructions
        for engine in self.params.engines:
            name, goes, wait = engine.name.lower(), self.dispatched[engine], program.word.waits[engine]
            unfinished = tally(m, f"{name}_unfinished", MOST_UNFINISHED, goes, self.finished[engine])
            is_meant = is_any(program.word.opcode, (at for at, kind in enumerate(KINDS) if kind.engine == engine))
            excess = named(m, f"{name}_excess", unfinished - wait)
            m.d.comb += [
                goes.eq(program.valid & is_meant & self.room[engine] & (unfinished != MOST_UNFINISHED)),
                self.owed[engine].eq(Mux(excess[-1], 0, excess[:-1])),
            ]

    def _registers(self, m: Module, number: Value, result: Value, writes: Value) -> None:
        file = RegisterFile(self.params.widths, self.params.repertoire.registers)
        place(m, "registers", file, writes=writes, written=number, result=result)
        drive(m, file.numbers, **{name: self.instructions.word[name] for name in "xyzw"})
        drive(m, self.values, **{name: file.values[name] for name in "xyzw"})

    def _multiply(self, m: Module, factor: Value, *, is_staged: bool) -> Value:
        """Returns `x * factor + y`, from a row for each bit that some factor of the program has.

        If it `is_staged`, the carry chain has a cycle of its own.
        """
        x, bits = self.values.x[:FACTOR_BITS], self.params.repertoire.factor_bits
        heap = BitHeap(m, "product", len(factor))
        heap.add(self.values.y)
        if is_plain():
            heap.add(named(m, "whole_product", x * (factor & sum(1 << bit for bit in bits)), factor.shape()))
        else:
            for bit in bits:
                heap.add(Mux(factor[bit], x[: len(factor) - bit], 0), bit)
        words = heap.carry_save()
        if is_staged:
            words = [register(m, f"product_part{at}", word, 1) for at, word in enumerate(words)]
        return add_apart(m, "product_adder", words, factor.shape())

    def _table(self, m: Module, address: Value, reads: Value, writes: Value) -> tuple[Value, Value]:
        """The entry that was read in the cycle before, and whether a write must wait."""
        loads, loaded = self.table.valid, self.table.payload
        table = place(m, "table", Sram(self.params.table_entries, ELEMENT_BITS), re=reads, raddr=address)
        drive(m, table, we=loads | writes, waddr=Mux(loads, loaded.address, address))
        drive(m, table, wdata=Mux(loads, loaded.word, self.values.y))
        return table.rdata, writes & loads

    def _search(self, m: Module, runs: Value, ranks: Value) -> ExpertSearch:
        params = self.params
        search = ExpertSearch(
            params.tokens, params.ranks, params.pick_bits, registered=params.latencies.expert_search > 0
        )
        place(m, "search", search, runs=runs)
        drive(m, search, picks=self.picks.picks, lowest=_at_most(self.values.x, 1 << params.pick_bits))
        drive(m, search, tokens=_at_most(self.values.y, params.tokens), ranks=_at_most(ranks, params.ranks))
        m.d.comb += self.values.routed_tokens.eq(search.routed)
        return search


def _at_most(value: Value, most: int) -> Value:
    return Mux(value > most, most, value[: most.bit_length()])
