"""The fetch thread."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib.wiring import In, Out

from ...hw.core.isa import Condition, Keeping, Op, Space
from ...hw.core.machine import TABLE_BANKS, TABLE_ENTRY_BYTES, Machine
from ...hw.core.streaming import StreamingMachine
from ...hw.formats.blocks import ceil_div
from ..common.block import Block, flag, is_any, named, place, register, select, split
from ..common.records import drive, offer, record, stream_in, stream_out
from ..common.rom import Program
from ..common.sram import Sram
from ..vector.beats import window_layout
from .paged_program import PagedProgram
from .panels import matrix_layout
from .pieces import GROUP_BITS, copy_layout, piece_layout, word_write
from .requester import store_layout


class FetchSequencer(Block):
    """A small scalar processor that runs ahead of the vector engine and asks for what it will need.

    An instruction takes a cycle, and one more if it reads the table.
    """

    piece: Any
    picks: Any
    copies_done: Signal
    has_logits: Signal
    has_request: Signal
    copies: Any
    matrices: Any
    stores: Any
    windows: Any
    page_copied: Signal
    group: Signal
    ends: Signal
    answer: Signal

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        ports = {
            "piece": In(piece_layout(machine)),
            "picks": stream_in(record(index=machine.index_bits)),
            **dict.fromkeys(("copies_done", "has_logits", "has_request"), In(1)),
            "copies": stream_out(copy_layout(machine)),
            "matrices": stream_out(matrix_layout(machine)),
            "stores": stream_out(store_layout(machine)),
            "group": Out(GROUP_BITS),
            "ends": Out(1),
            "answer": Out(32),
        }
        if machine.streams:
            ports |= {"windows": stream_out(window_layout(machine)), "page_copied": In(1)}
        super().__init__("fetch_sequencer", machine, ports)

    def build(self) -> Module:
        m, machine = Module(), self.machine
        paged = PagedProgram(machine) if isinstance(machine, StreamingMachine) else None
        program = place(m, "instructions", paged or Program("fetch_program", machine.fetch_code))
        i, word = program.instruction, unsigned(machine.params.port_address_bits)
        registers = [Signal(word, name=f"r{number}") for number in range(1, machine.registers + 1)]
        r = {
            field: named(m, f"r_{field}", select([Const(0, word), *registers], i[field]))
            for field in ("a", "b", "d", "index")
        }

        is_op = {op: named(m, f"is_{op.name.lower()}", i.op == op) for op in machine.operations}
        loads = named(m, "loads", Mux(i.keeping == Keeping.ONCE, ~r["d"].any(), i.keeping != Keeping.KEPT))
        looked_up = flag(m, "looked_up", ~program.done, program.valid)
        runs = named(m, "runs", program.valid & (looked_up | ~i.reads_table | is_op[Op.MATRIX] & ~loads))
        entries = self._table(m, i.entry + r["index"], program.valid & i.reads_table & ~looked_up)
        left = named(m, "left", r["a"] + Mux(i.reads_table, entries[0], 0), word)
        right = named(m, "right", r["b"] + i.immediate, word)
        total = named(m, "total", left + right, word)

        sizes = {name: i[name] for name in ("width", "runs", "stride", "space", "place", "pitch", "notifies")}
        stored = {"address": left, "word": right, "logits": is_op[Op.EMIT]}
        if paged:
            self._copy_or_page(m, paged, runs & is_op[Op.COPY], sizes | {"source": total, "runs": i.runs + r["d"]})
            offer(m, self.windows, runs & is_op[Op.WINDOW], positions=right)
            stored |= {"address": Mux(is_op[Op.EMIT], total, left), "words": i.width, "state": i.space == Space.STATE}
        else:
            offer(m, self.copies, runs & is_op[Op.COPY], source=total, **sizes)
        offer(m, self.stores, runs & (is_op[Op.STORE] | is_op[Op.EMIT]), **stored)
        offer(
            m,
            self.matrices,
            runs & is_op[Op.MATRIX],
            codes=left + i.immediate if machine.tiled else left,
            scales=r["a"] + entries[1],
            zeros=r["a"] + entries[2],
            first=i.immediate,
            outputs=i.width,
            pairs=i.runs,
            word=i.place + r["b"],
            loads=loads,
            multiplies=i.keeping != Keeping.PRELOAD,
            ring=i.keeping == Keeping.STREAM,
            waits=i.notifies,
            **{name: i[name] for name in ("stride", "activation", "point", *["format"] * machine.tiled)},
        )
        blocked = {
            Op.RECEIVE: ~self.picks.valid,
            Op.COPY: ~self.copies.ready,
            Op.MATRIX: ~self.matrices.ready,
            Op.WAIT: ~self.copies_done | i.notifies & self.has_logits,
            Op.STORE: ~self.stores.ready,
            Op.EMIT: ~self.stores.ready,
            Op.END: 1,
            **({Op.WINDOW: ~self.windows.ready} if paged else {}),
        }
        outcomes = {Condition.EQUAL: left == right, Condition.BELOW: left < right}
        outcomes |= {Condition.UNEQUAL: left != right, Condition.NOT_BELOW: left >= right}
        m.d.comb += [
            program.done.eq(runs & ~select([blocked.get(op, 0) for op in machine.operations], i.op)),
            program.jumps.eq(is_op[Op.BRANCH] & select([outcomes[each] for each in Condition], i.condition)),
            program.destination.eq(i.place),
            self.picks.ready.eq(runs & is_op[Op.RECEIVE]),
            self.group.eq(register(m, "segments_per_group", i.immediate[:GROUP_BITS], runs & is_op[Op.GROUP])),
            self.ends.eq(runs & is_op[Op.END] & ~self.has_request),
            self.answer.eq(i.immediate),
        ]

        result = Mux(is_op[Op.ADD], total, Mux(is_op[Op.MASK], left & i.immediate, self._product(i, left)))
        result = named(m, "result", result, word)
        writes = named(m, "writes", program.done & is_any(i.op, (Op.ADD, Op.MULTIPLY, Op.MASK, Op.RECEIVE)))
        for number, each in enumerate(registers, start=1):
            with m.If(writes & (i.d == number)):
                m.d.sync += each.eq(result)
        return m

    def _copy_or_page(self, m: Module, program: PagedProgram, copying: Value, fields: dict[str, Value]) -> None:
        """No instruction runs while a page is missing, so the two never ask together."""
        own = Signal(self.copies.payload.shape(), name="own_copy")
        drive(m, own, **fields)
        drive(m, program, piece=self.piece, copied=self.page_copied)
        drive(
            m, self.copies, valid=copying | program.pages.valid, payload=Mux(program.valid, own, program.pages.payload)
        )
        m.d.comb += program.pages.ready.eq(self.copies.ready)

    def _product(self, i: Any, left: Value) -> Value:
        """Only a position, a token or a pick is ever multiplied, and only by a size."""
        machine = self.machine
        index = Mux(
            i.op == Op.RECEIVE,
            self.picks.payload.index,
            left[: max(machine.index_bits, machine.positions.bit_length())],
        )
        return index * i.immediate[: machine.factor_bits]

    def _table(self, m: Module, entry: Value, read: Value) -> list[Value]:
        """Three entries in a row, a cycle after `read`. Each lies in a bank of its own."""
        machine, bits = self.machine, 8 * TABLE_ENTRY_BYTES
        entry = named(m, "entry", entry, range(max(8 * TABLE_BANKS, machine.depths.table)))
        enable, address, word, strobes = word_write(m, "table", machine, self.piece, Space.TABLE)
        banks = []
        for bank, (data, mask) in enumerate(zip(split(word, bits), split(strobes, TABLE_ENTRY_BYTES), strict=True)):
            sram = Sram(ceil_div(machine.depths.table, TABLE_BANKS), bits, strobes=True)
            row = (entry + (TABLE_BANKS - 1 - bank)).shift_right(2)
            banks.append(
                place(
                    m, f"bank{bank}", sram, we=enable, waddr=address, wdata=data, wstrb=mask, re=read, raddr=row
                ).rdata
            )
        first = register(m, "first_bank", entry[:2], read)
        return [named(m, f"entry{at}", select(banks[at:] + banks[:at], first)) for at in range(3)]
