"""An engine's queue of commands, with the interlock that holds each back until its waits are over."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import WAIT_BITS
from ...common.block import Block, counter, named, register, select
from ...common.records import moves, tally
from ..ports import PERMITS


class CommandQueue(Block):
    """Holds `depth` commands, each with the number of `finished` pulses that it is `owed` by each of `awaited` engines.

    Pulses count from the cycle in which the command enters. It is offered in the cycle after its last pulse, after it
    entered, or after the one before it left, whichever is latest. A full queue takes none, even as one leaves, so that
    no engine's `ready` reaches the sequencer.

    For an engine that `leads`, all that holds for `permits`, and the `outlet` offers each command without waiting.
    """

    inlet: stream.Interface
    owed: data.View
    finished: Signal
    outlet: stream.Interface
    permits: stream.Interface

    def __init__(self, label: str, width: int, depth: int, awaited: int, *, leads: bool = False) -> None:
        self.depth, self.leads = depth, leads
        ports = {
            "inlet": In(stream.Signature(width)),
            "owed": In(data.ArrayLayout(WAIT_BITS, awaited)),
            "finished": In(awaited),
            "outlet": Out(stream.Signature(width)),
        }
        super().__init__(label, (width, depth, awaited, leads), ports | ({"permits": Out(PERMITS)} if leads else {}))

    def build(self) -> Module:
        m, interlocked = Module(), self.permits if self.leads else self.outlet
        enters, leaves = named(m, "enters", moves(self.inlet)), named(m, "leaves", moves(interlocked))
        level = tally(m, "level", self.depth, enters, leaves)
        (write_at, _), (read_at, _) = (
            counter(m, "write_at", self.depth, enters),
            counter(m, "read_at", self.depth, leaves),
        )
        commands, waiting = [], []
        for at in range(self.depth):
            fills = named(m, f"fills{at}", enters & (write_at == at))
            commands.append(register(m, f"command{at}", self.inlet.payload, fills))
            counts = [Signal(WAIT_BITS, name=f"owed{at}_{each}", reset_less=True) for each in range(len(self.finished))]
            for engine, count in enumerate(counts):
                owed = named(m, f"{count.name}_now", Mux(fills, self.owed[engine], count))
                m.d.sync += count.eq(owed - (self.finished[engine] & owed.any()))
            waiting.append(Cat(counts).any())
        m.d.comb += [
            self.inlet.ready.eq(level != self.depth),
            interlocked.valid.eq(level.any() & ~select(waiting, read_at)),
        ]
        if self.leads:
            read_at, _ = counter(m, "lead_at", self.depth, moves(self.outlet))
            m.d.comb += self.outlet.valid.eq(tally(m, "unread", self.depth, enters, moves(self.outlet)).any())
        m.d.comb += self.outlet.payload.eq(select(commands, read_at))
        return m
