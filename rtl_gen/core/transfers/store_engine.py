"""The store engine."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import MOST_UNFINISHED, ROW, Space, Store
from ....hw.core.sizes import STORE_QUEUE_DEPTH
from ....hw.core.transfer_steps import piece_sizes
from ....hw.formats.blocks import ceil_log2
from ....hw.units.kda import KdaParams
from ...common.apart import apart
from ...common.block import Block, counter, flag, named, place, register, select, split
from ...common.records import drive, moves, offer, queue, tally
from ...common.sram import Sram
from ..activity import transfer_activity
from ..ports import ELEMENT_BITS, ReadPort, engine_ports, memory_writes, scratch_read, state_words
from .lanes import below, masked
from .packer import Packer
from .pieces import is_in
from .staging import decoupled, fields_of, permitted_jobs
from .store_walker import StoreWalker


class _Step(NamedTuple):
    """A step on its way from the read of its piece to the packer, where nothing holds it up."""

    valid: Value
    field: Callable[[str], Value]

    def later(self, m: Module, name: str) -> "_Step":
        """A field gets its register when it is first asked for, which must not be under a condition."""
        field = cache(lambda each: register(m, f"{name}_{each}", self.field(each), self.valid))
        return _Step(flag(m, f"{name}_valid", self.valid, 1), field)


def _instead(piece: Value, other: Value, is_other: Value) -> Value:
    """Bytes past a piece's end never reach the memory, so they need no choosing."""
    shared = min(len(piece), len(other))
    return Cat(Mux(is_other, other[:shared], piece[:shared]), other[shared:], piece[shared:])


def _stored_piece(
    m: Module,
    row: Value,
    scalar: Value,
    part: Value,
    is_scalar: Value,
    is_cache: Value,
    part_bits: int,
    channel_bits: int,
) -> Value:
    """A part of a row, the low bits of each of its elements, or a scalar."""
    piece = _instead(named(m, "row_part", select(split(row, part_bits), part)), scalar, is_scalar)
    channels = Cat(each[:channel_bits] for each in split(row, ELEMENT_BITS))
    return _instead(piece, named(m, "channels", channels), is_cache) if channel_bits else piece


class StoreEngine(Block):
    """Runs `Store`. It has `states` only if `spaces` has `STATE`.

    A store is cut into pieces: its words, or a beat's worth of a `SCRATCH` row. It takes a step for each beat, and one
    for each piece that completes no beat. There is a step a cycle from the one in which the command is valid, and the
    next command starts in the cycle after the last. A step reads its row afresh, so that none has to be held, and a
    word of `states` can be used a cycle after it came. A beat is offered `Latencies.store_write` cycles after its
    step, and the command finishes when its last is taken. If `pipelined`, it leads, and a row is read a cycle
    after its step. The bytes of a beat that are not written are zero, so that no X reaches the port.

    With `posted_writes`, as on AXI, a write that was taken has not yet happened. `writes_open` is then high from the
    next cycle until all have, and a command finishes only while it is low. `ends_position` then has a pulse for each
    command that does, no later than its `finished`.
    """

    commands: stream.Interface
    permits: stream.Interface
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
        pipelined: bool = False,
    ) -> None:
        self.widths, self.port_bytes, self.posted_writes, self.pipelined = widths, port_bytes, posted_writes, pipelined
        own = (Space.SCRATCH, Space.SCALAR, *({Space.CACHE, Space.STATE} & set(spaces)))
        self.sizes = piece_sizes(own, port_bytes, cache_passes, kda)
        ports = engine_ports(Store, widths, 1, leads=pipelined)
        ports |= {"scratch": Out(scratch_read(widths.address)), "writes": Out(memory_writes(widths.wide, port_bytes))}
        if Space.STATE in spaces and kda:
            ports["states"] = In(state_words(kda))
        if posted_writes:
            ports |= {"writes_open": In(1), "ends_position": Out(1)}
        key = spaces, widths, port_bytes, cache_passes, kda, posted_writes, pipelined
        super().__init__("store_engine", key, ports)

    def build(self) -> Module:
        m = Module()
        jobs, steps = self._walk(m)
        step, moving = steps.payload, named(m, "step_moves", moves(steps))
        unwritten = tally(m, "unwritten", STORE_QUEUE_DEPTH, moving & step.emits, moves(self.writes))
        may_step = named(m, "may_step", steps.valid & (unwritten != STORE_QUEUE_DEPTH))
        reads_row = is_in(step.space, self.sizes, Space.SCRATCH, Space.CACHE)
        drive(m, self.scratch, valid=may_step & reads_row, address=step.row)

        # The row comes late in the cycle of `read`. A step is `packed` in that cycle, or if pipelined in the next.
        before = _Step(moving, step.__getitem__)
        packed = read = before.later(m, "read")
        piece = self._piece(m, read)
        if self.pipelined:
            before, packed, piece = read, read.later(m, "packed"), register(m, "packed_piece", piece, read.valid)
        has_source = ~reads_row | self.scratch.ready
        if Space.STATE in self.sizes:
            has_state, word = self._state(m, steps, before)
            has_source &= ~self._is_state(step.space) | has_state
            piece = _instead(piece, word, self._is_state(packed.field("space")))
        m.d.comb += steps.ready.eq(may_step & has_source)
        self._pack(m, before, packed, piece)
        has_work = jobs.valid | steps.valid | unwritten.any()
        m.d.comb += self.activity.eq(transfer_activity(works=moving, is_blocked=may_step, has_work=has_work))
        return m

    def _walk(self, m: Module) -> tuple[stream.Interface, stream.Interface]:
        """The streams of jobs and of their steps."""
        command, walker = (
            self.commands.payload,
            place(m, "walker", StoreWalker(self.sizes, self.widths, self.port_bytes)),
        )
        passed = fields_of(self.commands, "space", "z", *["ends_position"] * self.posted_writes)
        fields = fields_of(self.commands, "record_bytes", "step") | {"records": command.y + command.records}
        fields["start"] = named(m, "start", command.x + command.offset, command.x.shape())
        jobs = permitted_jobs(m, self, row=(command.address + command.z)[: self.widths.address], **passed, **fields)
        offer(m, walker.jobs, jobs.valid, **fields_of(jobs, *walker.jobs.payload.shape().members))
        m.d.comb += jobs.ready.eq(walker.jobs.ready)
        fields = fields_of(walker.steps) | fields_of(jobs, *passed)
        first_beat = jobs.payload.start[ceil_log2(self.port_bytes) :]
        return jobs, decoupled(m, "steps", walker.steps, self.pipelined, first_beat=first_beat, **fields)

    def _is_state(self, space: Value) -> Value:
        return is_in(space, self.sizes, Space.STATE)

    def _piece(self, m: Module, step: _Step) -> Value:
        """Returns a step's piece, unless it is state. A module of its own chooses it, which takes the fewest gates."""
        sizes, row = self.sizes, Value.cast(self.scratch.data)
        is_scalar, is_cache = (is_in(step.field("space"), sizes, each) for each in (Space.SCALAR, Space.CACHE))
        bits = {"part_bits": 8 * sizes[Space.SCRATCH], "channel_bits": 8 * sizes.get(Space.CACHE, 0) // ROW}
        shape = unsigned(max(bits["part_bits"], ROW * bits["channel_bits"]))
        choices = {"part": step.field("part"), "is_scalar": is_scalar, "is_cache": is_cache}
        return apart(m, "piece_choice", _stored_piece, shape, row=row, scalar=step.field("z"), **choices, **bits)

    def _state(self, m: Module, steps: stream.Interface, before: _Step) -> tuple[Value, Value]:
        """Whether a state word waits for the next of the `steps`, and the word of the step `before`, a cycle later."""
        arrives = named(m, "state_arrives", moves(self.states))
        # A word's place may be written in the cycle of its last read, which still gives the old word.
        frees = moves(steps) & steps.payload.ends_piece & self._is_state(steps.payload.space)
        level = tally(m, "state_level", STORE_QUEUE_DEPTH, arrives, frees)
        reads = named(m, "reads_state", before.valid & self._is_state(before.field("space")))
        words = place(
            m,
            "state_queue",
            Sram(STORE_QUEUE_DEPTH, len(self.states.payload)),
            we=arrives,
            waddr=counter(m, "state_in", STORE_QUEUE_DEPTH, arrives)[0],
            wdata=self.states.payload,
            re=reads,
            raddr=counter(m, "state_out", STORE_QUEUE_DEPTH, reads & before.field("ends_piece"))[0],
        )
        m.d.comb += self.states.ready.eq(level < STORE_QUEUE_DEPTH)
        return level.any(), words.rdata

    def _pack(self, m: Module, before: _Step, packed: _Step, piece: Value) -> None:
        packer = place(m, "packer", Packer(self.port_bytes, max(self.sizes.values())), piece=piece)
        drive(m, packer.step, valid=packed.valid, **{name: packed.field(name) for name in ("fill", "index", "emits")})
        first_beat, follows, emits = map(before.field, ("first_beat", "follows", "emits"))
        beat = Signal(len(first_beat), reset_less=True)
        with m.If(before.valid & emits):
            m.d.sync += beat.eq(Mux(follows, beat + 1, first_beat))
        notes = {
            name: packed.field(name) for name in ("start", "stop", "finishes", *["ends_position"] * self.posted_writes)
        }
        self._write(m, packed.valid & packed.field("emits"), beat=beat, data=packer.beat, **notes)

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
