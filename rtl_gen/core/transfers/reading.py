"""What the engines that read memory share.

Each walks a command twice, with two copies of one walker: ahead, to ask for beats, and behind, to use them. So
nothing is stored for a read in flight, and a client asks no faster than it can use the replies.
"""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ....hw.core.latencies import COMMANDS_AWAITED
from ....hw.core.timeline import Activity
from ....hw.formats.blocks import ceil_div, ceil_log2
from ...common.block import named, register
from ...common.records import moves, offer, queue
from .lanes import bytes_from


def walk_twice(
    m: Module, commands: stream.Interface, ahead: Any, behind: Any, extras: dict[str, int], **fields: Any
) -> data.View:
    """Gives each command's `fields` to the `jobs` of both walkers. Returns those of the job behind, with `extras`."""
    layout = data.StructLayout(dict(behind.jobs.payload.shape().members) | extras)
    # The queue's read register holds one more.
    inlet, outlet = queue(m, "awaited", layout, COMMANDS_AWAITED - 1, in_macro=True)
    is_queued = Signal()
    m.d.sync += is_queued.eq((is_queued | moves(inlet)) & ~moves(commands))
    offer(m, inlet, commands.valid & ~is_queued, **fields)
    names = list(behind.jobs.payload.shape().members)
    offer(m, ahead.jobs, commands.valid & (is_queued | inlet.ready), **{name: fields[name] for name in names})
    offer(m, behind.jobs, outlet.valid, **{name: outlet.payload[name] for name in names})
    m.d.comb += [commands.ready.eq(moves(ahead.jobs)), outlet.ready.eq(behind.jobs.ready)]
    return outlet.payload


class Cut(NamedTuple):
    """Where a piece of a byte stream ends.

    If it `emits`, the piece ends with `last_byte` of the present beat. If it `leaves`, no later piece ends there.
    """

    emits: Value
    leaves: Value
    last_byte: Value


def cut_members(port_bytes: int) -> dict[str, int]:
    return {"emits": 1, "leaves": 1, "last_byte": ceil_log2(port_bytes)}


def cut(m: Module, offset: Value, size: Value, reach: Value, *, is_last: Value, steps: Value) -> Cut:
    """Follows pieces through beats. Each of the `steps` ends a piece, a beat or both.

    The first piece starts at `offset` in its beat. The present one has `size` bytes, and the next ends `reach` later.
    """
    low_bits, is_first = len(offset), Signal(init=1)
    carried = Signal(max(low_bits, len(size), len(reach)) + 1, reset_less=True)
    last_byte = named(m, "last_byte", Mux(is_first, offset + size - 1, carried), carried.shape())
    emits = named(m, "emits", ~last_byte[low_bits:].any())
    next_last_byte = named(m, "next_last_byte", Mux(emits, last_byte[:low_bits] + reach, last_byte), carried.shape())
    leaves = named(m, "leaves", next_last_byte[low_bits:].any() | is_last)
    with m.If(steps):
        m.d.sync += is_first.eq(emits & is_last)
        m.d.sync += carried.eq(Cat(next_last_byte[:low_bits], next_last_byte[low_bits:] - leaves))
    return Cut(emits, leaves, last_byte[:low_bits])


def ask_in_order(m: Module, reads: stream.Interface, steps: Any, first: Value, may_step: Value) -> None:
    """Asks for each beat that `steps` leave, from that of byte `first` on, so all that ends in it has its room."""
    low_bits, step, is_first = len(steps.payload.last_byte), steps.payload, Signal(init=1)
    later = Signal(len(reads.payload) - low_bits, reset_less=True)
    beat = named(m, "beat", Mux(is_first, first[low_bits:], later), later.shape())
    with m.If(moves(reads)):
        m.d.sync += [is_first.eq(step.emits & step.is_last), later.eq(beat + 1)]
    m.d.comb += [
        reads.valid.eq(steps.valid & step.leaves & may_step),
        reads.payload.eq(Cat(Const(0, low_bits), beat)),
        steps.ready.eq(may_step & (~step.leaves | reads.ready)),
    ]


def recent_bytes(m: Module, beat: Value, leaves: Value, first: Value, count: int) -> Value:
    """`count` bytes of this beat and those before it. With `first` zero, they end with this beat's first."""
    beats = [beat]
    for age in range(ceil_div(count - 1, len(beat) // 8)):
        beats.insert(0, register(m, f"earlier{age}", beats[0], leaves))
    return bytes_from(m, "aligned", Cat(beats)[-len(beat) - 8 * (count - 1) :], first, count)


def activity(*, works: Value, is_blocked: Value, has_work: Value) -> Value:
    waiting = Mux(is_blocked, Activity.BLOCKED, Mux(has_work, Activity.AWAITING_MEMORY, Activity.IDLE))
    return Mux(works, Activity.WORKING, waiting)
