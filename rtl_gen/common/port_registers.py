"""Registers between a unit's ports and its logic."""

from collections.abc import Iterator, Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ...hw.streams import Stream
from .block import WIDEST_SIGNAL, Block, flag, named, register, split


def inner_streams(m: Module, unit: Block, streams: Sequence[Stream], *, registered: bool) -> list[stream.Interface]:
    """The streams that a unit's logic works on: its own ports, or the inner ends of registers on them.

    With the registers, no input reaches the logic within its cycle, and no ready output depends on any input.
    They pass a beat in every cycle, and each delays it by one.
    """
    inner = []
    for each in streams:
        port = getattr(unit, each.name)
        inner.append((_inlet if each.direction == "in" else _outlet)(m, each.name, port) if registered else port)
    return inner


def _parts(name: str, payload: data.View) -> Iterator[tuple[str, Value]]:
    for field, _ in payload.shape():
        for part in split(payload[field], WIDEST_SIGNAL):
            yield f"{name}_{field}", part


def _stream_of(name: str, like: stream.Interface, parts: list[Signal]) -> stream.Interface:
    inner = stream.Signature(0).create(path=(name,))
    inner.payload = data.View(like.payload.shape(), Cat(parts))  # type: ignore[assignment]
    return inner


def _inlet(m: Module, name: str, port: stream.Interface) -> stream.Interface:
    takes = named(m, f"{name}_moves", port.valid & port.ready)
    held = [register(m, f"held_{label}", part, takes) for label, part in _parts(name, port.payload)]
    inner = _stream_of(f"held_{name}", port, held)
    m.d.comb += [
        port.ready.eq(~inner.valid | inner.ready),
        inner.valid.eq(flag(m, f"holds_{name}", port.valid, port.ready)),
    ]
    return inner


def _outlet(m: Module, name: str, port: stream.Interface) -> stream.Interface:
    """The logic learns of a stall a cycle late, so a spare register catches the beat that it sends meanwhile."""
    parts = list(_parts(name, port.payload))
    coming = [Signal(len(part), name=f"coming_{label}") for label, part in parts]
    inner, has_spare = _stream_of(f"coming_{name}", port, coming), Signal(name=f"has_spare_{name}")
    room, offered = named(m, f"room_for_{name}", ~port.valid | port.ready), has_spare | inner.valid
    sends, catches = named(m, f"sends_{name}", room & offered), inner.valid & inner.ready & ~room
    m.d.sync += has_spare.eq(offered & ~room)
    m.d.comb += [inner.ready.eq(~has_spare), port.valid.eq(flag(m, f"holds_{name}", offered, room))]
    for (label, part), value in zip(parts, coming, strict=True):
        spare = register(m, f"spare_{label}", value, catches)
        m.d.comb += part.eq(register(m, f"held_{label}", Mux(has_spare, spare, value), sends))
    return inner
