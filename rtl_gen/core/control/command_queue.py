"""An engine's queue of commands, with the interlock that holds each back until its waits are over."""

from amaranth import Cat, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import WAIT_BITS
from ...common.apart import apart
from ...common.block import Block, counter, flag, named, register, select, split
from ...common.records import moves, tally
from ..ports import PERMITS
from .logic_rom import RomWords, look_up


class CommandQueue(Block):
    """Holds `depth` commands, each with the number of `finished` pulses that it is `owed` by each of `awaited` engines.

    Pulses count from the cycle in which the command enters. It is offered in the cycle after its last pulse, after it
    entered, or after the one before it left, whichever is latest. A full queue takes none, even as one leaves, so that
    no engine's `ready` reaches the sequencer. A pulse from an engine whose bit is set in `bypassed` counts at once.

    For an engine that `leads`, all that holds for `permits`, and the `outlet` offers each command without waiting.
    The engine must take a command no later than its permit.

    With a `rom`, a command's lowest bits are an address, and it leaves with that word's columns in their place.
    If the queue is `registered`, every output to the engine comes straight from a flip-flop, in the same cycles.
    """

    inlet: stream.Interface
    owed: data.View
    finished: Signal
    outlet: stream.Interface
    permits: stream.Interface

    def __init__(
        self,
        name: str,
        width: int,
        depth: int,
        awaited: int,
        *,
        leads: bool = False,
        registered: bool = False,
        bypassed: int = 0,
        rom: RomWords | None = None,
    ) -> None:
        self.engine, self.depth, self.leads, self.registered, self.rom = name, depth, leads, registered, rom
        self.bypassed = bypassed
        ports = {
            "inlet": In(stream.Signature(width)),
            "owed": In(data.ArrayLayout(WAIT_BITS, awaited)),
            "finished": In(awaited),
            "outlet": Out(stream.Signature(width + (rom.columns - rom.address_bits if rom else 0))),
        }
        key = name, width, depth, awaited, leads, registered, bypassed, rom and rom.words
        super().__init__(f"{name}_queue", key, ports | ({"permits": Out(PERMITS)} if leads else {}))

    def build(self) -> Module:
        m, interlocked = Module(), self.permits if self.leads else self.outlet
        enters, leaves = named(m, "enters", moves(self.inlet)), named(m, "leaves", moves(interlocked))
        level = tally(m, "level", self.depth, enters, leaves)
        write_at, read_at = counter(m, "write_at", self.depth, enters)[0], counter(m, "read_at", self.depth, leaves)[0]
        counts, owed = zip(*(self._count(m, at, enters & (write_at == at)) for at in range(self.depth)), strict=True)
        if self.registered:
            # What the pulses of this cycle must be is known early, for the oldest command and for the one after it.
            needs = [Cat(*(each[0] for each in own), Cat(each[1:] for each in own).any()) for own in owed]
            oldest, second = (
                Cat(select(needs[at:] + needs[:at], read_at), (level > at) | enters & (level == at)) for at in (0, 1)
            )
            inputs = {"oldest": oldest, "second": second, "finished": self.finished, "leaves": leaves}
            is_valid = flag(m, "is_permitted", apart(m, "permit", _permit, unsigned(1), **inputs), 1)
        elif self.bypassed:
            oldest = split(named(m, "oldest_owed", select([Cat(own) for own in counts], read_at)), WAIT_BITS)
            pulses = (self.finished[at] if self.bypassed >> at & 1 else 0 for at in range(len(oldest)))
            is_valid = level.any() & Cat(count <= pulse for count, pulse in zip(oldest, pulses, strict=True)).all()
        else:
            is_valid = level.any() & ~select([Cat(own).any() for own in counts], read_at)
        m.d.comb += [self.inlet.ready.eq(level != self.depth), interlocked.valid.eq(is_valid)]

        unread = tally(m, "unread", self.depth, enters, moves(self.outlet)) if self.leads else level
        if self.registered:
            has_command, command = self._head(m, enters, unread)
        else:
            lead_at = counter(m, "lead_at", self.depth, moves(self.outlet))[0] if self.leads else read_at
            has_command = unread.any()
            command = self._looked_up(m, select(self._ring(m, self.depth, enters, write_at), lead_at))
        m.d.comb += self.outlet.payload.eq(command)
        if self.leads:
            m.d.comb += self.outlet.valid.eq(has_command)
        return m

    def _count(self, m: Module, at: int, fills: Value) -> tuple[list[Signal], list[Signal]]:
        """The pulses that a slot was owed when the cycle began, and the same with a command that now `fills` it."""
        counts = [Signal(WAIT_BITS, name=f"owed{at}_{each}", reset_less=True) for each in range(len(self.finished))]
        fills = named(m, f"fills{at}", fills)
        owed = [named(m, f"{each.name}_now", Mux(fills, self.owed[engine], each)) for engine, each in enumerate(counts)]
        for engine, count in enumerate(counts):
            m.d.sync += count.eq(owed[engine] - (self.finished[engine] & owed[engine].any()))
        return counts, owed

    def _ring(self, m: Module, slots: int, enters: Value, write_at: Value) -> list[Signal]:
        return [register(m, f"command{at}", self.inlet.payload, enters & (write_at == at)) for at in range(slots)]

    def _head(self, m: Module, enters: Value, unread: Value) -> tuple[Value, Value]:
        """Whether there is a command, and a register with the oldest. So the ring needs one slot less."""
        slots, has_head, has_second = max(1, self.depth - 1), Signal(), named(m, "has_second", unread > 1)
        ring = self._ring(m, slots, enters, counter(m, "put_at", slots, enters)[0])
        second = select(ring[1:] + ring[:1], counter(m, "head_at", slots, moves(self.outlet))[0])
        is_free = named(m, "head_is_free", ~has_head | moves(self.outlet))
        m.d.sync += has_head.eq(~is_free | has_second | enters)
        return has_head, register(m, "head", self._looked_up(m, Mux(has_second, second, self.inlet.payload)), is_free)

    def _looked_up(self, m: Module, command: Value) -> Value:
        if self.rom is None:
            return command
        entry, bits = named(m, "entry", command), self.rom.address_bits
        return Cat(look_up(m, self.engine, self.rom, entry[:bits]), entry[bits:])


def _permit(_: Module, oldest: Value, second: Value, finished: Value, leaves: Value) -> Value:
    """Whether the next cycle's oldest command may start.

    A command has a bit for each engine that owes it a pulse, one that says if any owes more, and one if it exists.
    """
    verdicts = (each[-1] & ~each[-2] & ~(each[:-2] & ~finished).any() for each in (second, oldest))
    return Mux(leaves, *verdicts)
