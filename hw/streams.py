"""A unit's ports as data, read by the generator, the benches and the data sheet."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from .formats.blocks import EXPONENT_BITS

Bus = Literal["native", "axi"]


@dataclass(frozen=True)
class Field:
    """An array of integers on one port. Element 0 is in the lowest bits; the last axis varies fastest."""

    name: str
    bits: int
    meaning: str
    shape: tuple[int, ...] = ()
    signed: bool = False

    @property
    def width(self) -> int:
        return self.bits * math.prod(self.shape)


@dataclass(frozen=True)
class Stream:
    """A valid/ready channel. A beat moves on a rising clock edge at which both are high.

    With `bus` set to `axi`, the top module carries it as AXI4-Stream.
    """

    separator: ClassVar[str] = "_"

    name: str
    direction: Literal["in", "out"]
    fields: tuple[Field, ...]
    bus: Bus = "native"

    @property
    def port_names(self) -> dict[str, str]:
        """The Verilog port of `valid`, `ready` and each field."""
        parts = ("valid", "ready", *(field.name for field in self.fields))
        return {part: self.name + self.separator + part for part in parts}


def on_bus(bus: Bus, *streams: Stream) -> tuple[Stream, ...]:
    return tuple(replace(stream, bus=bus) for stream in streams)


def exponent_field(name: str, meaning: str, shape: tuple[int, ...] = ()) -> Field:
    return Field(name, EXPONENT_BITS, meaning, shape, signed=True)
