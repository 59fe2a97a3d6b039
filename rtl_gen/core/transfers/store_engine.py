"""The store engine."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import MOST_UNFINISHED, ROW, Space, Store
from ....hw.core.sizes import STORE_QUEUE_DEPTH
from ....hw.core.transfer_steps import piece_sizes
from ....hw.formats.blocks import ceil_log2
from ....hw.units.kda import KdaParams
from ...common.block import Block, counter, flag, named, place, register, select, split
from ...common.records import drive, moves, offer, queue, tally
from ...common.sram import Sram
from ..ports import ELEMENT_BITS, ReadPort, engine_ports, memory_writes, scratch_read, state_words
from .lanes import below, masked
from .packer import Packer
from .pieces import Piece, is_in, pieces
from .reading import activity


class StoreEngine(Block):
    """Runs `Store`. It has `states` only if `spaces` has `STATE`.

    A store is cut into pieces: its words, or a beat's worth of a `SCRATCH` row. It takes a step for each beat, and one
    for each piece that completes no beat. There is a step a cycle from the one in which the command is valid, and the
    next command starts in the cycle after the last. A step reads its row afresh, so that none has to be held, and a
    word of `states` can be used a cycle after it came. A beat is offered `Latencies.store_write` cycles after its
    step, and the command finishes when its last is taken.

    With `posted_writes`, as on AXI, a write that was taken has not yet happened. `writes_open` is then high from the
    next cycle until all have, and a command finishes only while it is low. `ends_position` then has a pulse for each
    command that does, no later than its `finished`.
    """

    commands: stream.Interface
    finished: Signal
    activity: Signal
    scratch: ReadPort
    states: stream.Interface
    writes: stream.Interface
    writes_open: Signal
    ends_position: Signal

    def __init__(
        self,
        *,
        spaces: tuple[Space, ...],
        widths: FieldWidths,
        port_bytes: int,
        cache_passes: int,
        kda: KdaParams | None,
        posted_writes: bool = False,
    ) -> None:
        self.port_bytes, self.posted_writes = port_bytes, posted_writes
        own = (Space.SCRATCH, Space.SCALAR, *({Space.CACHE, Space.STATE} & set(spaces)))
        self.sizes = piece_sizes(own, port_bytes, cache_passes, kda)
        ports = engine_ports(Store, widths, 1)
        ports |= {"scratch": Out(scratch_read(widths.address)), "writes": Out(memory_writes(widths.wide, port_bytes))}
        if Space.STATE in spaces and kda:
            ports["states"] = In(state_words(kda))
        if posted_writes:
            ports |= {"writes_open": In(1), "ends_position": Out(1)}
        super().__init__("store_engine", (spaces, widths, port_bytes, cache_passes, kda, posted_writes), ports)

    def build(self) -> Module:
        m, command, low_bits = Module(), self.commands.payload, ceil_log2(self.port_bytes)
        packer = place(m, "packer", Packer(self.port_bytes, max(self.sizes.values())))
        steps, piece_ends = Signal(), Signal()
        piece = pieces(m, self.sizes, command, named(m, "records", command.y + command.records), piece_ends)
        first = named(m, "first", command.x + command.offset, command.x.shape())

        # The piece lies from byte `fill` of a beat to byte `end`, and this step makes beat `index` of those.
        is_first, has_emitted = Signal(init=1), Signal()
        carried, index = Signal(low_bits, reset_less=True), Signal(len(packer.step.index))
        fill = named(m, "fill", Mux(is_first, first[:low_bits], carried))
        end = named(m, "end", fill + piece.size)
        is_partial = named(m, "is_partial", index == end[low_bits:])
        emits = named(m, "emits", ~is_partial | piece.is_last)
        has_tail = piece.is_last & end[:low_bits].any()
        is_done = named(m, "is_done", is_partial | (index + 1 == end[low_bits:]) & ~has_tail)
        m.d.comb += [piece_ends.eq(steps & is_done), self.commands.ready.eq(piece_ends & piece.is_last)]
        with m.If(steps):
            m.d.sync += [
                index.eq(Mux(is_done, 0, index + 1)),
                has_emitted.eq((has_emitted | emits) & ~self.commands.ready),
            ]
        with m.If(piece_ends):
            m.d.sync += [is_first.eq(piece.is_last), carried.eq(end)]

        unwritten = tally(m, "unwritten", STORE_QUEUE_DEPTH, steps & emits, moves(self.writes))
        may_step = named(m, "may_step", self.commands.valid & (unwritten != STORE_QUEUE_DEPTH))
        has_source, source = self._source(m, piece, may_step, steps, piece_ends)
        m.d.comb += [steps.eq(may_step & has_source), packer.piece.eq(source)]

        def later(name: str, value: Any) -> Signal:
            return register(m, f"packed_{name}", value, steps)

        packs = flag(m, "packs", steps, 1)
        drive(m, packer.step, valid=packs, fill=later("fill", fill), index=later("index", index))
        drive(m, packer.step, emits=later("emits", emits))
        beat = Signal(len(first) - low_bits, reset_less=True)
        with m.If(steps & emits):
            m.d.sync += beat.eq(Mux(has_emitted, beat + 1, first[low_bits:]))
        self._write(
            m,
            packs & packer.step.emits,
            beat=beat,
            start=later("start", Mux(has_emitted, 0, first[:low_bits])),
            stop=later("stop", Mux(is_partial, end[:low_bits], self.port_bytes)),
            data=packer.beat,
            finishes=later("finishes", self.commands.ready),
            **({"ends_position": later("ends_position", command.ends_position)} if self.posted_writes else {}),
        )
        has_work = self.commands.valid | unwritten.any()
        m.d.comb += self.activity.eq(activity(works=steps, is_blocked=may_step, has_work=has_work))
        return m

    def _source(self, m: Module, piece: Piece, may_step: Value, steps: Value, ends: Value) -> tuple[Value, Value]:
        """Whether a step can have its piece, and that piece a cycle later."""
        command, sizes = self.commands.payload, self.sizes
        stepped = Signal(len(command.address))
        with m.If(ends & piece.ends_word):
            m.d.sync += stepped.eq(Mux(piece.is_last, 0, stepped + command.step))
        reads_row = is_in(command.space, sizes, Space.SCRATCH, Space.CACHE)
        drive(m, self.scratch, valid=may_step & reads_row, address=command.address + command.z + stepped)
        has_source, row = ~reads_row | self.scratch.ready, Value.cast(self.scratch.data)

        space, part = register(m, "packed_space", command.space, steps), register(m, "packed_part", piece.part, steps)
        source = named(m, "row_part", select(split(row, 8 * sizes[Space.SCRATCH]), part))
        others: dict[Space, Value] = {Space.SCALAR: register(m, "scalar", command.z, steps)}
        if Space.CACHE in sizes:
            bits = 8 * sizes[Space.CACHE] // ROW
            others[Space.CACHE] = named(m, "channels", Cat(each[:bits] for each in split(row, ELEMENT_BITS)))
        if Space.STATE in sizes:
            is_state = is_in(command.space, sizes, Space.STATE)
            has_state, others[Space.STATE] = self._state(m, steps & is_state, ends & is_state)
            has_source &= ~is_state | has_state
        for each, other in others.items():
            # Bytes past a piece's end never reach the memory, so they need no choosing.
            shared = min(len(source), len(other))
            chosen = Mux(is_in(space, sizes, each), other[:shared], source[:shared])
            source = Cat(chosen, other[shared:], source[shared:])
        return has_source, source

    def _state(self, m: Module, reads: Value, frees: Value) -> tuple[Value, Value]:
        """Whether a state word waits, and that word a cycle after it is read."""
        arrives = named(m, "state_arrives", moves(self.states))
        level = tally(m, "state_level", STORE_QUEUE_DEPTH, arrives, frees)
        words = place(
            m,
            "state_queue",
            Sram(STORE_QUEUE_DEPTH, len(self.states.payload)),
            we=arrives,
            waddr=counter(m, "state_in", STORE_QUEUE_DEPTH, arrives)[0],
            wdata=self.states.payload,
            re=reads,
            raddr=counter(m, "state_out", STORE_QUEUE_DEPTH, frees)[0],
        )
        m.d.comb += self.states.ready.eq(level != STORE_QUEUE_DEPTH)
        return level.any(), words.rdata

    def _write(self, m: Module, valid: Value, **fields: Value) -> None:
        """Queues the bytes of a beat from `start` to `stop`. Room for it was reserved in its step."""
        layout = data.StructLayout({name: len(value) for name, value in fields.items()})
        inlet, outlet = queue(m, "beats", layout, STORE_QUEUE_DEPTH, in_macro=True)
        offer(m, inlet, valid, **fields)
        beat, size = outlet.payload, self.port_bytes
        address = Cat(Const(0, len(beat.start)), beat.beat)
        strobes = named(m, "strobes", below(beat.stop, size) & ~below(beat.start, size))
        # The other bytes may never have been set.
        offer(m, self.writes, outlet.valid, address=address, strobes=strobes, data=masked(beat.data, strobes))
        m.d.comb += outlet.ready.eq(self.writes.ready)
        finishes = moves(outlet) & beat.finishes
        if self.posted_writes:
            positions = tally(m, "posted_positions", MOST_UNFINISHED, finishes & beat.ends_position, self.ends_position)
            m.d.comb += self.ends_position.eq(positions.any() & ~self.writes_open)
            finishes = tally(m, "posted", MOST_UNFINISHED, finishes, self.finished).any() & ~self.writes_open
        m.d.comb += self.finished.eq(finishes)
