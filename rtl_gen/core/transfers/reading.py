"""What the engines that read memory share.

Each walks a command twice, with two copies of one walker: ahead, to ask for beats, and behind, to use them. So
nothing is stored for a read in flight, and a client asks no faster than it can use the replies. When pipelined, each
walker's job and steps are in registers, and the walker behind has its steps ready before their beats come.
"""

from typing import NamedTuple, Protocol

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ....hw.core.latencies import COMMANDS_AWAITED
from ....hw.formats.blocks import ceil_div, ceil_log2
from ...common.block import named, register
from ...common.records import moves, offer, queue
from .lanes import bytes_from
from .staging import fields_of, registered


class Walker(Protocol):
    """Turns each of its `jobs` into `steps`, and takes the job with the last of them."""

    jobs: stream.Interface
    steps: stream.Interface


def walk_twice(
    m: Module, jobs: stream.Interface, ahead: Walker, behind: Walker, *extras: str, pipelined: bool
) -> data.View:
    """Gives each job to both walkers, which take the low bits of its fields.

    Returns the job of the walker behind, with the fields that `extras` names as well.
    """
    members = behind.jobs.payload.shape().members
    layout = data.StructLayout(dict(members) | {name: len(jobs.payload[name]) for name in extras})
    # The queue's read register holds one more.
    inlet, outlet = queue(m, "awaited", layout, COMMANDS_AWAITED - 1, in_macro=True)
    is_queued = Signal()
    m.d.sync += is_queued.eq((is_queued | moves(inlet)) & ~moves(jobs))
    offer(m, inlet, jobs.valid & ~is_queued, **fields_of(jobs, *layout.members))
    offer(m, ahead.jobs, jobs.valid & (is_queued | inlet.ready), **fields_of(jobs, *members))
    later = registered(m, "later_job", outlet, pipelined, **fields_of(outlet))
    offer(m, behind.jobs, later.valid, **fields_of(later, *members))
    m.d.comb += [jobs.ready.eq(moves(ahead.jobs)), later.ready.eq(behind.jobs.ready)]
    return later.payload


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


def beat_in_order(m: Module, steps: stream.Interface, start: Value) -> Value:
    """The number of the beat that a step is in, for a command that goes on from byte `start`."""
    low_bits, step, is_first = len(steps.payload.last_byte), steps.payload, Signal(init=1)
    later = Signal(len(start) - low_bits, reset_less=True)
    beat = named(m, "beat", Mux(is_first, start[low_bits:], later), later.shape())
    with m.If(moves(steps) & step.leaves):
        m.d.sync += [is_first.eq(step.emits & step.is_last), later.eq(beat + 1)]
    return beat


def ask(m: Module, reads: stream.Interface, steps: stream.Interface, may_step: Value) -> None:
    """Asks for a `beat` in the step that `leaves` it, so all that ends in it has its room."""
    step = steps.payload
    m.d.comb += [
        reads.valid.eq(steps.valid & step.leaves & may_step),
        reads.payload.eq(Cat(Const(0, len(reads.payload) - len(step.beat)), step.beat)),
        steps.ready.eq(may_step & (~step.leaves | reads.ready)),
    ]


def recent_bytes(m: Module, beat: Value, leaves: Value, first: Value, count: int) -> Value:
    """`count` bytes of this beat and those before it. With `first` zero, they end with this beat's first."""
    beats = [beat]
    for age in range(ceil_div(count - 1, len(beat) // 8)):
        beats.insert(0, register(m, f"earlier{age}", beats[0], leaves))
    return bytes_from(m, "aligned", Cat(beats)[-len(beat) - 8 * (count - 1) :], first, count)
