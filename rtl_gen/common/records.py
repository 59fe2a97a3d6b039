"""Named fields that travel together between the blocks of a chip."""

from enum import EnumType
from typing import Any

from amaranth import Module, Shape, Signal, Value
from amaranth.hdl import Format, ShapeLike, ValueLike
from amaranth.lib import data, stream, wiring

from ...hw.core.sizes import MOST_REGISTER_ENTRIES
from .block import place
from .fifo import Fifo, RegisterFifo, SramFifo

# The inlet and the outlet of a queue.
Ends = tuple[stream.Interface, stream.Interface]


class Record(data.StructLayout):
    """Where a field's shape is an enumeration, the Verilog names the members with which the field is compared."""

    def format(self, value: Any, format_spec: str) -> Any:
        whole, fields = Value.cast(value), {}
        for name, field in self:
            bits = whole[field.offset : field.offset + field.width]
            if isinstance(field.shape, EnumType):
                fields[name] = Format.Enum(bits, field.shape, name=field.shape.__name__)
            elif isinstance(field.shape, data.Layout):
                fields[name] = field.shape.format(bits, format_spec)
            else:
                fields[name] = Format("{}", bits.as_signed() if Shape.cast(field.shape).signed else bits)
        return Format.Struct(whole, fields)


def record(**shapes: int | Shape | data.Layout) -> data.StructLayout:
    return Record(shapes)


def stream_in(layout: ShapeLike) -> wiring.Member:
    return wiring.In(stream.Signature(layout))


def stream_out(layout: ShapeLike) -> wiring.Member:
    return wiring.Out(stream.Signature(layout))


def drive(m: Module, fields: Any, /, **values: Any) -> None:
    """Assigns to the named fields or ports. Those that nothing assigns to are zero."""
    m.d.comb += [getattr(fields, name).eq(value) for name, value in values.items()]


def offer(m: Module, outlet: stream.Interface, valid: ValueLike, /, **values: Any) -> None:
    m.d.comb += outlet.valid.eq(valid)
    drive(m, outlet.payload, **values)


def link(m: Module, outlet: stream.Interface, inlet: stream.Interface) -> None:
    """Joins two streams whose payloads are laid out differently. Unequal widths are an error."""
    payloads = Value.cast(inlet.payload), Value.cast(outlet.payload)
    if len(payloads[0]) != len(payloads[1]):
        raise wiring.ConnectionError(f"a payload of {len(payloads[1])} bits cannot go into one of {len(payloads[0])}")
    m.d.comb += [inlet.valid.eq(outlet.valid), payloads[0].eq(payloads[1]), outlet.ready.eq(inlet.ready)]


def join(m: Module, first: Any, second: Any) -> None:
    """Connects two ports, even ones that are too wide for `wiring.connect`. Unequal shapes are an error."""
    ours, theirs = ({path: rest for path, *rest in port.signature.flatten(port)} for port in (first, second))
    if ours.keys() != theirs.keys():
        raise wiring.ConnectionError(f"only one of two ports has {sorted(ours.keys() ^ theirs.keys())}")
    for path, (member, value) in ours.items():
        other, other_value = theirs[path]
        if member.flow == other.flow or Shape.cast(member.shape) != Shape.cast(other.shape):
            raise wiring.ConnectionError(f"{path} is {member} in one port and {other} in the other")
        sink, source = (value, other_value) if member.flow == wiring.In else (other_value, value)
        m.d.comb += Value.cast(sink).eq(source)


def moves(channel: Any) -> Value:
    return channel.valid & channel.ready


def queue(m: Module, name: str, layout: data.StructLayout, depth: int, *, in_macro: bool = False) -> Ends:
    """The two ends of a queue of records. A deep one is in a macro, and a cycle slower."""
    kind = SramFifo if in_macro or depth > MOST_REGISTER_ENTRIES else RegisterFifo
    return place_queue(m, name, kind(layout.size, depth), layout)


def place_queue(m: Module, name: str, fifo: Fifo, layout: data.StructLayout) -> Ends:
    """Adds a queue of any kind to `m`, and gives its two ends as streams of records."""
    place(m, name, fifo)
    inlet, outlet = (stream.Signature(layout).create(path=(f"{name}_{end}",)) for end in ("in", "out"))
    link(m, inlet, fifo.inlet)
    link(m, fifo.outlet, outlet)
    return inlet, outlet


def tally(m: Module, name: str, most: int, up: Value, down: Value) -> Signal:
    """Counts events that have happened and are not yet used."""
    count = Signal(range(most + 1), name=name)
    m.d.sync += count.eq(count + up - down)
    return count
