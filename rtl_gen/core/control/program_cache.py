"""A program that lies in memory."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ....hw.core.build import PROGRAM_LINE, STEP_BITS, program_lines_ahead
from ....hw.core.instructions import FIRST_INSTRUCTION
from ....hw.core.sizes import program_banks
from ....hw.formats.blocks import ceil_div, ceil_log2
from ...common.block import Block, flag, named, place, register, select
from ...common.records import drive, moves, offer, queue, record
from ...common.sram import SinglePortSram, Sram
from ..ports import memory_beats, memory_reads
from .ports import Instructions, instruction_port

_PLACE_BITS = ceil_log2(PROGRAM_LINE)


class ProgramCache(Block):
    """Holds `lines` lines, direct-mapped, as the beats that they came in, so that it takes a beat in every cycle.

    Whenever the next instruction enters a line, or is jumped to, that line and `program_lines_ahead` more are looked
    up, one in each cycle. For one that is missing, a beat is asked for in each cycle from the next on, and the look-ups
    go on after the last. Its instructions can be read in the cycle after its last beat came, and are shown a cycle
    later. Nothing is fetched ahead until the image's first beat has come. If the cache is `registered`, an instruction
    is shown a further cycle later, straight from flip-flops. With one of `memory_ports`, none is read as a beat comes.

    If that beat does not start with the `signature`, it `refuses` the image and shows no instruction. While it
    `stops`, it starts on no further line. It is `idle` when no beat is still to come.
    """

    instructions: Instructions
    reads: stream.Interface
    beats: stream.Interface
    stops: Signal
    refuses: Signal
    idle: Signal

    def __init__(
        self,
        layout: data.Layout,
        *,
        lines: int,
        port_bytes: int,
        address_bits: int,
        signature: bytes,
        registered: bool,
        memory_ports: int,
    ) -> None:
        if lines < 1 or lines & (lines - 1):
            raise ValueError(f"a program cache cannot have {lines} lines; choose a power of two")
        self.lines, self.port_bytes, self.expected = lines, port_bytes, signature
        self.registered, self.is_single_port = registered, memory_ports == 1
        self.word_bytes = ceil_div(layout.size, 8)
        self.banks, self.line_beats = program_banks(self.word_bytes, port_bytes)
        ports = {
            "instructions": Out(instruction_port(layout, STEP_BITS)),
            "reads": Out(memory_reads(address_bits)),
            "beats": In(memory_beats(port_bytes)),
            "stops": In(1),
            **dict.fromkeys(("refuses", "idle"), Out(1)),
        }
        key = layout.size, lines, port_bytes, address_bits, signature, registered, memory_ports
        super().__init__("program_cache", key, ports)

    def build(self) -> Module:
        m, shown, slot_bits = Module(), self.instructions, ceil_log2(self.lines)
        following = Signal(STEP_BITS, init=FIRST_INSTRUCTION)
        ahead = Signal(range(program_lines_ahead(self.lines) + 1))
        line = following[_PLACE_BITS:]
        wanted = named(m, "wanted", line + ahead, line.shape())
        slot, wanted_slot = line[:slot_bits], wanted[:slot_bits]
        claims, fills, is_accepted = Signal(), Signal(), Signal()

        asking, filled_slot, put = self._fetch(m, claims, wanted, fills)
        is_checked = flag(m, "is_checked", 1, self.beats.valid)
        is_signed = self.beats.payload[: 8 * len(self.expected)] == int.from_bytes(self.expected, "little")
        with m.If(self.beats.valid & ~is_checked):
            m.d.sync += is_accepted.eq(is_signed)

        tags, claimed, filled = [], [], []
        for at in range(self.lines):
            is_taken = named(m, f"takes{at}", claims & (wanted_slot == at))
            tags.append(register(m, f"tag{at}", wanted[slot_bits:], is_taken))
            claimed.append(flag(m, f"claimed{at}", 1, is_taken))
            filled.append(flag(m, f"filled{at}", ~is_taken, is_taken | fills & (filled_slot == at)))
        is_claimed = named(m, "is_claimed", select(claimed, wanted_slot))
        is_known = named(m, "is_known", is_claimed & (select(tags, wanted_slot) == wanted[slot_bits:]))
        is_free = ~is_claimed | select(filled, wanted_slot)
        may_fetch = ~self.stops & (is_accepted | ~ahead.any())
        m.d.comb += claims.eq(~is_known & is_free & may_fetch & ~asking)
        hits = named(m, "hits", is_accepted & select(filled, slot) & (select(tags, slot) == line[slot_bits:]))

        has_word, shows = Signal(), named(m, "shows", ~shown.valid | shown.done)
        loads = named(m, "loads", shows | ~has_word)
        advances = named(m, "advances", loads & hits & ~(self.beats.valid & self.is_single_port))
        with m.If(shown.jumps | advances):
            m.d.sync += following.eq(Mux(shown.jumps, shown.target, following + 1))
        with m.If(shown.jumps | advances & following[:_PLACE_BITS].all()):
            m.d.sync += ahead.eq(0)
        with m.Elif((is_known | claims) & (ahead != program_lines_ahead(self.lines))):
            m.d.sync += ahead.eq(ahead + 1)
        with m.If(loads):
            m.d.sync += has_word.eq(advances & ~shown.jumps)
        valid, step, word = has_word, register(m, "step", following, advances), self._hold(m, put, following, advances)
        if self.registered:
            valid = flag(m, "shows_word", has_word & ~shown.jumps, shows)
            step, word = register(m, "shown_step", step, shows), register(m, "shown_word", word, shows)
        drive(m, shown, valid=valid, step=step, word=word)
        m.d.comb += [self.refuses.eq(is_checked & ~is_accepted), self.beats.ready.eq(1)]
        return m

    def _fetch(self, m: Module, claims: Value, line: Value, fills: Signal) -> tuple[Value, Value, Value]:
        """Reads the `line` if it `claims` a slot, and says when a beat `fills` one.

        Returns whether it is too busy for a claim, and the slot and the place in the banks of the beat that comes.
        """
        line_bytes, offset_bits = PROGRAM_LINE * self.word_bytes, ceil_log2(self.port_bytes)
        start = named(m, "line_start", line * line_bytes)
        last = named(m, "last_beat", (start[:offset_bits] + (line_bytes - 1))[offset_bits:], range(self.line_beats))
        entry = record(slot=ceil_log2(self.lines), last=len(last))
        claimed, coming = queue(m, "coming", entry, program_lines_ahead(self.lines) + 1)
        offer(m, claimed, claims, slot=line, last=last)

        beat = Signal(len(self.reads.payload) - offset_bits, name="asked_beat", reset_less=True)
        left = Signal.like(last, name="beats_left", reset_less=True)
        with m.If(claims | moves(self.reads)):
            m.d.sync += [beat.eq(Mux(claims, start[offset_bits:], beat + 1)), left.eq(Mux(claims, last, left - 1))]
        asking = flag(m, "asking", claims, claims | self.reads.ready & ~left.any())
        drive(m, self.reads, valid=asking, payload=Cat(Const(0, offset_bits), beat))

        arrived = Signal.like(last, name="arrived")
        with m.If(self.beats.valid):
            m.d.sync += arrived.eq(Mux(fills, 0, arrived + 1))
        m.d.comb += [
            fills.eq(self.beats.valid & (arrived == coming.payload.last)),
            coming.ready.eq(fills),
            self.idle.eq(~coming.valid),
        ]
        put = named(m, "put", coming.payload.slot * self.line_beats + arrived, range(self.lines * self.line_beats))
        return asking | ~claimed.ready, coming.payload.slot, put

    def _hold(self, m: Module, put: Value, step: Value, reads: Value) -> Value:
        """Keeps the beats that come, and gives the word of `step` from the cycle after it `reads`."""
        bank_bits, offset_bits = ceil_log2(self.banks), ceil_log2(self.port_bytes)
        line, within = step[_PLACE_BITS:], step[:_PLACE_BITS]
        skew = (line[:offset_bits] * (PROGRAM_LINE * self.word_bytes))[:offset_bits]
        byte = named(m, "word_start", skew + within * self.word_bytes)
        first = named(
            m, "first_beat", line[: ceil_log2(self.lines)] * self.line_beats + byte[offset_bits:], put.shape()
        )
        rows, words = self.lines * self.line_beats // self.banks, []
        for at in range(self.banks):
            bank = place(m, f"bank{at}", (SinglePortSram if self.is_single_port else Sram)(rows, 8 * self.port_bytes))
            drive(m, bank, we=self.beats.valid & (put[:bank_bits] == at), wdata=self.beats.payload)
            # A bank that holds no part of the word may have no next row, so it is not read.
            distance = named(m, f"distance{at}", at - first[:bank_bits], range(self.banks))
            is_needed = Cat(Const(0, offset_bits), distance) < byte[:offset_bits] + self.word_bytes
            read_at, write_at = (first + distance)[bank_bits:], put[bank_bits:]
            drive(m, bank, re=reads & is_needed)
            if self.is_single_port:
                drive(m, bank, addr=Mux(self.beats.valid, write_at, read_at))
            else:
                drive(m, bank, raddr=read_at, waddr=write_at)
            words.append(bank.rdata)
        shift = register(m, "shift", Cat(byte[:offset_bits], first[:bank_bits]), reads)
        window = Cat(*words, Cat(words)[: 8 * (self.word_bytes - 1)])
        for bit in reversed(range(len(shift))):
            kept = 8 * (self.word_bytes + (1 << bit) - 1)
            window = named(m, f"window{bit}", Mux(shift[bit], window[8 << bit :][:kept], window[:kept]))
        return window
