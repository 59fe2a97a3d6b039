"""The base of every generated module, and small helpers for wiring modules together."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, TypeVar

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.hdl import Fragment, ValueLike
from amaranth.lib import data, stream, wiring

from ...hw.params import Arithmetic
from ...hw.streams import Field, Stream
from .arithmetic import built_with

# Amaranth refuses a signal much wider than this, so wider payloads are put together from slices.
WIDEST_SIGNAL = (1 << 16) - 1


class Library(ABC):
    """A platform that builds each distinct block once."""

    @abstractmethod
    def elaborate_block(self, block: "Block") -> Fragment: ...


class Block(wiring.Component):
    """A component that becomes one Verilog module, however often it is used.

    Blocks of one class with equal `key` must build the same logic. On any platform but a `Library`, a block
    is an ordinary component. If its `arithmetic` is plain, so is that of every block inside it. Its module
    loses the ports and registers that nothing uses, unless it `is_probed` by a simulation.
    """

    arithmetic: Arithmetic = "heaps"
    is_probed: bool = False
    # What stands between the parts of a port's name.
    port_separator: str = "_"

    def __init__(self, label: str, key: object, ports: Mapping[str, wiring.Member]) -> None:
        self.label = label
        self.key = key
        super().__init__(dict(ports))
        for (*owner, name), member, value in list(self.signature.flatten(self)):
            if len(Value.cast(value)) > WIDEST_SIGNAL:
                slices = Cat(Signal(len(each), name="") for each in split(value, WIDEST_SIGNAL))
                port: Any = self
                for key in owner:
                    port = port[key] if isinstance(key, int) else getattr(port, str(key))
                setattr(port, name, member.shape(slices) if isinstance(member.shape, data.Layout) else slices)

    def build(self) -> Module:
        raise NotImplementedError

    def elaborate(self, platform: Any) -> Any:
        with built_with(self.arithmetic):
            built = platform.elaborate_block(self) if isinstance(platform, Library) else self.build()
            return Fragment.get(built, platform)


AnyBlock = TypeVar("AnyBlock", bound=Block)


def place(m: Module, name: str, block: AnyBlock, /, **inputs: Any) -> AnyBlock:
    """Adds a block to `m` and drives the given inputs."""
    m.submodules[name] = block
    m.d.comb += [getattr(block, port).eq(value) for port, value in inputs.items()]
    return block


def named(m: Module, name: str, value: ValueLike, shape: Shape | range | type[Enum] | None = None) -> Signal:
    """Gives a value a name that waveforms and timing paths show, cut or extended to `shape`.

    If that is an enumeration, the Verilog names the members with which the value is compared.
    """
    signal = Signal(Value.cast(value).shape() if shape is None else shape, name=name)
    m.d.comb += signal.eq(value)
    return signal


def resized(value: Value, bits: int) -> Value:
    """The low `bits` of a number, as an unsigned word."""
    spare = max(0, bits - len(value))
    return Cat(value[:bits], value[-1].replicate(spare) if value.shape().signed else Const(0, spare))


def register(m: Module, name: str, value: ValueLike, enable: ValueLike) -> Signal:
    """A data register. It has no reset, so a valid flag must say when it may be used."""
    signal = Signal(Value.cast(value).shape(), name=name, reset_less=True)
    with m.If(enable):
        m.d.sync += signal.eq(value)
    return signal


def flag(m: Module, name: str, value: ValueLike, enable: ValueLike) -> Signal:
    """A one-bit control register that reset clears."""
    signal = Signal(name=name)
    with m.If(enable):
        m.d.sync += signal.eq(value)
    return signal


def counter(m: Module, name: str, count: int, enable: ValueLike) -> tuple[Value, Value]:
    """Counts from 0 to `count` - 1, again and again. Returns the index and whether it is the last."""
    if count == 1:
        return Value.cast(0), Value.cast(1)
    index = Signal(range(count), name=name)
    at_last = named(m, f"{name}_last", index == count - 1)
    with m.If(enable):
        m.d.sync += index.eq(Mux(at_last, 0, index + 1))
    return index, at_last


def select(options: Sequence[ValueLike], index: Value) -> Value:
    """`options[index]`, as a tree of two-way multiplexers. Options that the index cannot reach are left out."""
    level = [Value.cast(option) for option in options[: 1 << len(index)]]
    for bit in range((len(level) - 1).bit_length()):
        pairs = [level[at : at + 2] for at in range(0, len(level), 2)]
        level = [Mux(index[bit], pair[1], pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
    return level[0]


def is_any(value: Value, options: Iterable[int]) -> Value:
    return Cat(value == option for option in options).any()


def split(value: ValueLike, bits: int, *, is_signed: bool = False) -> list[Value]:
    """Cuts a value into parts of `bits`, lowest first. The last part may be short."""
    whole = Value.cast(value)
    parts = [whole[low : low + bits] for low in range(0, len(whole), bits)]
    return [part.as_signed() if is_signed else part for part in parts]


def payload_layout(fields: Iterable[Field]) -> data.StructLayout:
    members = {}
    for field in fields:
        members[field.name] = Shape(field.bits, field.signed)
        for length in reversed(field.shape):
            members[field.name] = data.ArrayLayout(members[field.name], length)
    return data.StructLayout(members)


def stream_ports(streams: Iterable[Stream]) -> dict[str, wiring.Member]:
    flows = {"in": wiring.In, "out": wiring.Out}
    return {each.name: flows[each.direction](stream.Signature(payload_layout(each.fields))) for each in streams}
