"""A block's signals in a bench, as records and arrays of integers."""

from collections.abc import Mapping
from random import Random
from typing import Any, NamedTuple

import numpy as np
from amaranth import Shape
from amaranth.lib import data

from ...hw.rtl import Port
from ..drivers import read_port


def pack(shape: Any, value: Any) -> int:
    """A record is a mapping or a dataclass, and an array is a sequence. An integer stands for the bits of either."""
    if isinstance(value, int | np.integer | np.bool_):
        return int(value) % (1 << Shape.cast(shape).width)
    if isinstance(shape, data.ArrayLayout):
        element, bits = shape.elem_shape, Shape.cast(shape.elem_shape).width
        return sum(pack(element, value[at]) << at * bits for at in range(shape.length))
    fields = value if isinstance(value, Mapping) else vars(value)
    return sum(pack(field.shape, fields[name]) << field.offset for name, field in shape)


def unpack(shape: Any, bits: int) -> Any:
    """Undoes `pack`, giving dictionaries, lists and integers."""
    if isinstance(shape, data.ArrayLayout):
        element, width = shape.elem_shape, Shape.cast(shape.elem_shape).width
        return [unpack(element, bits >> at * width) for at in range(shape.length)]
    if isinstance(shape, data.Layout):
        return {name: unpack(field.shape, bits >> field.offset) for name, field in shape}
    plain = Shape.cast(shape)
    bits %= 1 << plain.width
    return bits - (bits >> plain.width - 1 << plain.width) if plain.signed else bits


class Member(NamedTuple):
    """One signal of a block's interface, and the Verilog ports that hold its bits, lowest first."""

    shape: Any
    is_input: bool
    ports: list[Port]


class Pin:
    def __init__(self, dut: Any, member: Member, random: Random) -> None:
        self.shape, self.is_input, self._random = member.shape, member.is_input, random
        self._handles = [(dut[port.name], port) for port in member.ports]
        self._driven: int | None = None

    def set(self, value: Any) -> None:
        bits = pack(self.shape, value)
        if bits != self._driven:
            self._driven = bits
            for handle, port in self._handles:
                handle.value, bits = bits % (1 << port.width), bits >> port.width

    def set_noise(self) -> None:
        self.set(self._random.getrandbits(Shape.cast(self.shape).width))

    def bits(self) -> int:
        bits = 0
        for handle, port in reversed(self._handles):
            bits = bits << port.width | read_port(handle, port.name)
        return bits

    def get(self) -> Any:
        return unpack(self.shape, self.bits())
