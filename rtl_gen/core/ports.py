"""What passes between the blocks of the core. Each signature is as the side that starts the exchange sees it."""

import dataclasses
from enum import EnumType
from typing import Any

from amaranth import Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...hw.core.encoding import SEQUENCERS_OWN, FieldWidths, field_bits, field_types, value_bits
from ...hw.core.instructions import ELEMENT_BYTES, ROW, Instruction
from ...hw.core.state_words import state_word_bits
from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.formats.weights import CODE_BITS
from ...hw.units.kda import KdaParams
from ...hw.units.mac import MacParams
from ..common.records import Record

ELEMENT_BITS = 8 * ELEMENT_BYTES
ROW_LAYOUT = data.ArrayLayout(ELEMENT_BITS, ROW)
PERMITS = stream.Signature(0)


def fields_layout(kind: type, widths: FieldWidths) -> data.StructLayout:
    """The fields of an instruction or an operand, where `hw.core.encoding` puts them."""
    types = field_types(kind)
    members: dict[str, Any] = dict(field_bits(kind, widths))
    for name in members:
        if dataclasses.is_dataclass(types[name]):
            members[name] = fields_layout(types[name], widths)
        elif isinstance(types[name], EnumType):
            members[name] = types[name]
    return Record(members)


def command_layout(kind: type[Instruction], widths: FieldWidths, tokens: int) -> data.StructLayout:
    """An instruction as its engine gets it, with the low bits of its registers' values in place of their numbers."""
    members = {name: each for name, each in fields_layout(kind, widths).members.items() if name not in SEQUENCERS_OWN}
    return Record(members | value_bits(kind, widths, tokens))


def engine_ports(
    kind: type[Instruction], widths: FieldWidths, tokens: int, *, leads: bool = False
) -> dict[str, wiring.Member]:
    """The members that every engine has.

    - `commands` is valid only once the command's waits are over. The engine takes it when it starts on it or later,
      and may start on the next before this one has finished.
    - `finished` is high for one cycle for each command, in order: in the cycle of its last write, or later, but
      before the next command's first. Whatever starts in the following cycle sees all its results.
    - `activity` is an `Activity`.

    An engine that `leads` gets its commands before their waits are over, and may only work out their addresses. It
    starts one while `permits` is valid, and takes the permit when it would otherwise have taken the command.
    """
    commands = stream.Signature(command_layout(kind, widths, tokens))
    return {"commands": In(commands), "finished": Out(1), "activity": Out(2)} | (
        {"permits": In(PERMITS)} if leads else {}
    )


class ReadPort(wiring.PureInterface):
    """`data` comes in the cycle after `valid` and `ready` were both high. A request may be withdrawn or changed."""

    valid: Signal
    ready: Signal
    address: Signal
    data: data.View


def read_port(address_bits: int, layout: data.Layout) -> wiring.Signature:
    """A `ReadPort`. The scratchpad's `data` lasts one cycle, and `valid` must not depend on `ready`."""
    return wiring.Signature({"valid": Out(1), "ready": In(1), "address": Out(address_bits), "data": In(layout)})


def scratch_read(address_bits: int) -> wiring.Signature:
    return read_port(address_bits, ROW_LAYOUT)


def scratch_write(address_bits: int) -> stream.Signature:
    """Changes the elements that `strobes` marks. A read that is granted in a later cycle sees them."""
    return stream.Signature(data.StructLayout({"address": address_bits, "strobes": ROW, "data": ROW_LAYOUT}))


def activation_write(address_bits: int, mac: MacParams) -> stream.Signature:
    """One block, from the vector engine to the matrix engine's activations. It is always taken."""
    members = {
        "line": address_bits,
        "lane": range(mac.batch),
        "segment": range(len(mac.segments)),
        "mantissas": data.ArrayLayout(signed(mac.activation_bits), ROW),
        "exponent": signed(EXPONENT_BITS),
    }
    return stream.Signature(data.StructLayout(members))


def window_write(address_bits: int, cache_passes: int) -> stream.Signature:
    """A row of one position's channels, for the matrix engine's window.

    The vector engine's is always taken, and the load engine's waits for it.
    """
    channels = data.ArrayLayout(signed(cache_passes * CODE_BITS), ROW)
    return stream.Signature(data.StructLayout({"line": address_bits, "bank": range(ROW), "channels": channels}))


def weight_word(mac: MacParams) -> data.StructLayout:
    """`hw.core.weight_words.WeightWords`, for one word. An MXFP4 scale is in the low bits."""

    def per_column(bits: int, length: int) -> data.ArrayLayout:
        return data.ArrayLayout(data.ArrayLayout(bits, length), mac.cols)

    members = {"codes": per_column(CODE_BITS, mac.rows), "scales": per_column(mac.scale_bits, len(mac.segments))}
    return data.StructLayout(members | ({"zeros": per_column(CODE_BITS, len(mac.segments))} if mac.has_int4 else {}))


class WeightPort(ReadPort):
    """A `ReadPort` from the matrix engine to the weight buffer, whose `data` holds until the next read.

    With `kept`, it reads that kept word. Otherwise it reads the ring's word at `address` from its oldest, and is not
    ready until that word has come. `release` gives the ring's oldest word back, from the next cycle's addresses on.
    """

    kept: Signal
    release: Signal


def weight_read(count_bits: int, mac: MacParams) -> wiring.Signature:
    """The signature of a `WeightPort`."""
    members = dict(read_port(count_bits, weight_word(mac)).members)
    return wiring.Signature(members | {"kept": Out(1), "release": Out(1)})


class PickPort(wiring.PureInterface):
    """`picks` has the token's, by rank, in the same cycle."""

    token: Signal
    picks: data.View


def pick_read(tokens: int, ranks: int, pick_bits: int) -> wiring.Signature:
    """A `PickPort`, from the sequencer to the vector engine."""
    return wiring.Signature({"token": Out(range(tokens)), "picks": In(data.ArrayLayout(pick_bits, ranks))})


def table_write(address_bits: int) -> stream.Signature:
    """From the load engine to the sequencer's table. It is always taken."""
    return stream.Signature(data.StructLayout({"address": address_bits, "word": ELEMENT_BITS}))


def state_words(kda: KdaParams) -> stream.Signature:
    """From the load engine to the KDA engine, or from that to the store engine."""
    return stream.Signature(state_word_bits(kda))


def memory_reads(address_bits: int) -> stream.Signature:
    """From a client to the memory port: the byte address of a whole beat. Replies come in order, on `memory_beats`."""
    return stream.Signature(address_bits)


def memory_beats(port_bytes: int) -> stream.Signature:
    """A client that is not ready holds up every other client's replies, so it asks only for what it has room for."""
    return stream.Signature(8 * port_bytes)


def memory_writes(address_bits: int, port_bytes: int) -> stream.Signature:
    """From the store engine to the memory port: the bytes that `strobes` marks, of the beat at `address`."""
    members = {"address": address_bits, "strobes": port_bytes, "data": 8 * port_bytes}
    return stream.Signature(data.StructLayout(members))
