"""The load engine."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ....hw.core.build import READS_IN_FLIGHT, state_queue_words
from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import ELEMENT_BYTES, INTEGER_SPACES, MOST_UNFINISHED, ROW, Load, Space
from ....hw.core.latencies import LOAD_QUEUE_BEATS
from ....hw.core.transfer_steps import piece_sizes
from ....hw.formats.floats import FLOAT_EXPONENT_BITS, FloatFormat
from ....hw.formats.weights import CODE_BITS
from ....hw.units.kda import KdaParams
from ...common.block import Block, named, place, resized, split
from ...common.fifo import SramFifo
from ...common.records import moves, offer, tally
from ..activity import transfer_activity
from ..ports import (
    ELEMENT_BITS,
    engine_ports,
    memory_beats,
    memory_reads,
    scratch_write,
    state_words,
    table_write,
    window_write,
)
from .lanes import below, masked, only
from .pieces import ROW_BYTES, RecordWalker, is_in
from .reading import ask, beat_in_order, recent_bytes, walk_twice
from .staging import decoupled, fields_of, permitted_jobs

_SCRATCH_SPACES = (Space.SCRATCH, Space.NIBBLES, *INTEGER_SPACES)


class LoadEngine(Block):
    """Runs `Load`. It has `scratch`, `window`, `table` and `states` only if one of its `spaces` needs them.

    A load is cut into pieces: its words, a beat's worth of a `SCRATCH` row, or the first word of a `SCALAR` record.
    It takes a step for each piece, and one for each beat in which no piece ends. From the cycle in which the command
    is valid there is a step a cycle, and a beat is asked for in the last step that needs it. The next command starts
    in the following cycle, with up to `COMMANDS_AWAITED` unfinished.

    The same steps are taken again as the beats come, a step a cycle, and the command finishes with the last. A beat
    that serves one step is used in the cycle in which it comes. Any other, and those behind it, wait at least two
    cycles in a queue of `LOAD_QUEUE_BEATS`. While a load of integers is unfinished, no more than those are asked for
    and unused, so that it never holds up the port. A `STATE` step waits for room in the queue to `states`, where its
    word appears two cycles after it came.

    If `pipelined`, it leads. A beat is then asked for `Latencies.read_request` cycles after its step, and a piece is
    written `Latencies.load_write` cycles after its own. The queue to `states` has macros with so many `memory_ports`.
    """

    commands: stream.Interface
    permits: stream.Interface
    finished: Signal
    activity: Signal
    reads: stream.Interface
    beats: stream.Interface
    scratch: stream.Interface
    window: stream.Interface
    table: stream.Interface
    states: stream.Interface

    def __init__(
        self,
        *,
        spaces: tuple[Space, ...],
        widths: FieldWidths,
        port_bytes: int,
        floats: FloatFormat,
        cache_passes: int,
        kda: KdaParams | None,
        pipelined: bool = False,
        memory_ports: int = 2,
    ) -> None:
        self.widths, self.port_bytes, self.floats = widths, port_bytes, floats
        self.pipelined, self.memory_ports = pipelined, memory_ports
        self.sizes = piece_sizes(spaces, port_bytes, cache_passes, kda)
        ports = engine_ports(Load, widths, 1, leads=pipelined)
        ports |= {"reads": Out(memory_reads(widths.wide)), "beats": In(memory_beats(port_bytes))}
        if set(_SCRATCH_SPACES) & set(spaces):
            ports["scratch"] = Out(scratch_write(widths.address))
        if Space.CACHE in spaces:
            ports["window"] = Out(window_write(widths.address, cache_passes))
        if Space.SCALAR in spaces:
            ports["table"] = Out(table_write(widths.address))
        if Space.STATE in spaces and kda:
            ports["states"] = Out(state_words(kda))
        key = spaces, widths, port_bytes, floats, cache_passes, kda, pipelined, memory_ports
        super().__init__("load_engine", key, ports)

    def build(self) -> Module:
        m, command, widths = Module(), self.commands.payload, self.widths
        ahead, behind = (
            place(m, name, RecordWalker(self.sizes, widths, self.port_bytes)) for name in ("ahead", "behind")
        )
        start = named(m, "start", command.x + command.offset, command.x.shape())
        address = command.address + Mux(self._is(command, *_SCRATCH_SPACES), command.z, 0)
        fields = fields_of(self.commands, "space", "record_bytes", "step", "point")
        fields |= {"start": start, "records": command.y + command.records, "address": address[: widths.address]}
        jobs = permitted_jobs(m, self, **fields)
        job = walk_twice(m, jobs, ahead, behind, "address", "step", "point", pipelined=self.pipelined)
        asks, steps = self._asks(m, jobs.payload, ahead.steps), self._uses(m, job, behind.steps)

        step, longest = steps.payload, max(self.sizes.values())
        has_beat, beat = self._next_beat(m, steps)
        leaves = named(m, "leaves", moves(steps) & step.leaves)
        piece = masked(recent_bytes(m, beat, leaves, step.first_byte, longest), below(step.size, longest))
        piece, has_piece = named(m, "piece", piece), named(m, "has_piece", steps.valid & step.emits & has_beat)
        is_taken = self._write(m, steps, has_piece, piece)
        m.d.comb += steps.ready.eq(has_beat & (~step.emits | is_taken))

        has_room = self._queue_states(m, asks, has_piece & is_taken & self._is(step, Space.STATE), piece)
        ask(m, self.reads, asks, named(m, "may_ask", has_room & self._credit(m, asks, steps)))
        is_blocked, has_work = has_piece | asks.valid & ~has_room, jobs.valid | asks.valid | steps.valid
        m.d.comb += self.activity.eq(transfer_activity(works=moves(steps), is_blocked=is_blocked, has_work=has_work))
        return m

    def _asks(self, m: Module, job: data.View, steps: stream.Interface) -> stream.Interface:
        """Returns the steps of the walker ahead, which ask for beats."""
        step, fields = steps.payload, {"beat": beat_in_order(m, steps, job.start)}
        fields |= {"is_slow": self._is(job, *INTEGER_SPACES), "needs_room": step.emits & self._is(job, Space.STATE)}
        return decoupled(m, "asks", steps, self.pipelined, leaves=step.leaves, ends=step.emits & step.is_last, **fields)

    def _uses(self, m: Module, job: data.View, steps: stream.Interface) -> stream.Interface:
        """Returns the steps of the walker behind, which use the beats."""
        step, longest = steps.payload, max(self.sizes.values())
        fields = fields_of(steps, "emits", "leaves", "size", "record", "part")
        fields |= {"space": job.space, "point": job.point, "address": self._address(m, job, steps)}
        first_byte = named(m, "first_byte", step.last_byte + longest - step.size, range(self.port_bytes + longest - 1))
        return decoupled(
            m, "uses", steps, self.pipelined, first_byte=first_byte, ends=step.emits & step.is_last, **fields
        )

    def _is(self, job: data.View, *spaces: Space) -> Value:
        return is_in(job.space, self.sizes, *spaces)

    def _next_beat(self, m: Module, steps: stream.Interface) -> tuple[Value, Value]:
        """Whether there is a beat for the next step, and that beat."""
        beats, queue = self.beats, place(m, "beat_queue", SramFifo(len(self.beats.payload), LOAD_QUEUE_BEATS))
        queued = tally(m, "queued", LOAD_QUEUE_BEATS + 1, moves(queue.inlet), moves(queue.outlet))
        is_direct = named(m, "is_direct", ~queued.any() & steps.valid & steps.payload.leaves)
        m.d.comb += [
            queue.inlet.valid.eq(beats.valid & ~is_direct),
            queue.inlet.payload.eq(beats.payload),
            queue.outlet.ready.eq(moves(steps) & steps.payload.leaves),
            beats.ready.eq(Mux(is_direct, steps.ready, queue.inlet.ready)),
        ]
        has_beat = named(m, "has_beat", queue.outlet.valid | is_direct & beats.valid)
        return has_beat, named(m, "next_beat", Mux(queue.outlet.valid, queue.outlet.payload, beats.payload))

    def _credit(self, m: Module, asks: stream.Interface, uses: stream.Interface) -> Value:
        """Whether the step ahead may be taken, as far as the beats' queue goes."""
        if not set(INTEGER_SPACES) & set(self.sizes):
            return Const(1)
        ahead, behind = asks.payload, uses.payload
        ends_slow = moves(uses) & behind.ends & self._is(behind, *INTEGER_SPACES)
        slow_loads = tally(m, "slow_loads", MOST_UNFINISHED, moves(asks) & ahead.ends & ahead.is_slow, ends_slow)
        leaves = moves(uses) & behind.leaves
        unused = tally(m, "unused_beats", READS_IN_FLIGHT + LOAD_QUEUE_BEATS + 1, moves(self.reads), leaves)
        return ~ahead.leaves | (unused < LOAD_QUEUE_BEATS) | ~(ahead.is_slow | slow_loads.any())

    def _queue_states(self, m: Module, asks: stream.Interface, arrives: Value, piece: Value) -> Value:
        """Returns whether the step ahead has room for its word."""
        if Space.STATE not in self.sizes:
            return Const(1)
        depth, needs_room = state_queue_words(self.port_bytes, self.sizes[Space.STATE]), asks.payload.needs_room
        queue = place(m, "state_queue", SramFifo(len(self.states.payload), depth, self.memory_ports))
        wiring.connect(m, queue.outlet, wiring.flipped(self.states))
        m.d.comb += [queue.inlet.valid.eq(arrives), queue.inlet.payload.eq(piece)]
        reserved = tally(m, "reserved", depth, moves(asks) & needs_room, moves(self.states))
        return ~needs_room | (reserved != depth)

    def _write(self, m: Module, steps: stream.Interface, has_piece: Value, piece: Value) -> Value:
        """Sends a piece to the memory that it is for, and returns whether it is taken. State has its own queue."""
        longest = max((size for space, size in self.sizes.items() if space != Space.STATE), default=0)
        fields = fields_of(steps, "space", "point", "address", "record", "part", "ends")
        sent = stream.Signature(0).create(path=("sent",))
        m.d.comb += sent.valid.eq(has_piece)
        writes = decoupled(m, "writes", sent, self.pipelined, piece=piece[: 8 * longest], **fields)
        write, outlets = writes.payload, list[tuple[stream.Interface, Value, dict[str, Value]]]()
        if "scratch" in self.signature.members:
            fields = {"address": write.address, **self._row(m, write)}
            outlets.append((self.scratch, self._is(write, *_SCRATCH_SPACES), fields))
        if Space.CACHE in self.sizes:
            fields = {"line": write.address, "bank": write.record, "channels": write.piece}
            outlets.append((self.window, self._is(write, Space.CACHE), fields))
        if Space.SCALAR in self.sizes:
            outlets.append((self.table, self._is(write, Space.SCALAR), {"address": write.address, "word": write.piece}))
        for outlet, is_chosen, fields in outlets:
            offer(m, outlet, writes.valid & is_chosen, **fields)
        m.d.comb += [
            writes.ready.eq(Cat(outlet.ready | ~is_chosen for outlet, is_chosen, _ in outlets).all()),
            self.finished.eq(moves(writes) & write.ends),
        ]
        return sent.ready

    def _address(self, m: Module, job: data.View, steps: stream.Interface) -> Value:
        step, stepped, counted = steps.payload, Signal(len(job.address)), Signal(len(job.address))
        with m.If(moves(steps) & step.emits):
            with m.If(step.is_last):
                m.d.sync += [stepped.eq(0), counted.eq(0)]
            with m.Elif(self._is(job, Space.SCALAR)):
                m.d.sync += counted.eq(counted + 1)
            with m.Else():
                by_rows = self._is(job, Space.SCRATCH, Space.NIBBLES)
                m.d.sync += counted.eq(Mux(by_rows | step.ends_record, 0, counted + 1))
                with m.If(Mux(by_rows, step.ends_word, step.ends_record & step.record.all())):
                    m.d.sync += stepped.eq(stepped + job.step)
        return named(m, "address", job.address + stepped + counted, job.address.shape())

    def _row(self, m: Module, step: data.View) -> dict[str, Value]:
        """The `data` and `strobes` of a write to the scratchpad."""
        bits, piece, is_nibbles = self.floats.bits, step.piece, self._is(step, Space.NIBBLES)
        integer = resized(piece, 16)
        sign = integer[-1] & self._is(step, Space.INT16)
        mantissa = Mux(is_nibbles, 0, Cat(integer, sign.replicate(bits - len(integer))))
        number = named(m, "number", resized(Cat(mantissa, resized(-step.point, FLOAT_EXPONENT_BITS)), ELEMENT_BITS))
        row, strobes = number.replicate(ROW), Mux(is_nibbles, (1 << ROW) - 1, Const(1) << step.record)
        if Space.NIBBLES in self.sizes:
            lowest = Mux(is_nibbles, piece[: ROW * CODE_BITS], number[:CODE_BITS].replicate(ROW))
            row = Cat(Cat(nibble, number[CODE_BITS:]) for nibble in split(named(m, "nibbles", lowest), CODE_BITS))
        if size := self.sizes.get(Space.SCRATCH):
            # A row's first part clears the others, in case the record ends before them.
            parts, is_first, is_rows = ROW_BYTES // size, step.part == 0, self._is(step, Space.SCRATCH)
            others = [named(m, "other_part", Mux(is_first, 0, piece[: 8 * size]))] * (parts - 1)
            row = Mux(is_rows, Cat(piece[: 8 * size], *others), row)
            marks = Mux(is_first, (1 << ROW) - 1, only(step.part, parts, size // ELEMENT_BYTES))
            strobes = Mux(is_rows, marks, strobes)
        return {"data": row, "strobes": strobes}
