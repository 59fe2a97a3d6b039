# amaranth: UnusedElaboratable=no
"""Functions as combinational modules of their own.

ABC lets every path of a module grow as long as its longest, and sees neither past a port nor past a full adder.
So a step that shares a stage with others is fast only in a module of its own.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from amaranth import Module, Shape, Signal, Value
from amaranth.lib.wiring import In, Out

from .block import Block, place


class _Apart(Block):
    """The function's arguments that are values become inputs. It returns a `result`, or values by name."""

    def __init__(self, function: Callable[..., Any], arguments: Mapping[str, Any], shape: Shape | None = None) -> None:
        self.function, self.__doc__ = function, function.__doc__
        self.inputs = {name: value.shape() for name, value in arguments.items() if isinstance(value, Value)}
        self.constants = {name: value for name, value in arguments.items() if name not in self.inputs}
        if shape is None:
            trial = self._call(Module(), {name: Signal(each) for name, each in self.inputs.items()})
            self.outputs = {name: value.shape() for name, value in trial.items()}
        else:
            self.outputs = {"result": shape}
        ports = {name: In(each) for name, each in self.inputs.items()}
        ports |= {name: Out(each) for name, each in self.outputs.items()}
        # A block's method builds the same logic for every block with the same key.
        owner = getattr(getattr(function, "__self__", None), "key", None)
        key = getattr(function, "__func__", function), owner, repr((self.inputs, self.outputs, self.constants))
        super().__init__(function.__name__.lstrip("_"), key, ports)

    def _call(self, m: Module, inputs: Mapping[str, Value]) -> Mapping[str, Value]:
        results = self.function(m, **inputs, **self.constants)
        return results if isinstance(results, Mapping) else {"result": results}

    def build(self) -> Module:
        m = Module()
        results = self._call(m, {name: getattr(self, name) for name in self.inputs})
        m.d.comb += [getattr(self, name).eq(value) for name, value in results.items()]
        return m


def results_apart(
    m: Module, name: str, function: Callable[..., Any], arguments: Mapping[str, Any], shape: Shape | None = None
) -> dict[str, Signal]:
    block = _Apart(function, arguments, shape)
    place(m, name, block, **{port: arguments[port] for port in block.inputs})
    return {port: getattr(block, port) for port in block.outputs}


def apart(m: Module, name: str, function: Callable[..., Value], shape: Shape, /, **arguments: Any) -> Signal:
    """`function(m, **arguments)` as a combinational module, whose ports are the arguments that are values."""
    return results_apart(m, name, function, arguments, shape)["result"]


def add_apart(m: Module, name: str, words: Sequence[Value], shape: Shape) -> Signal:
    """The carry chain that finishes `BitHeap.carry_save`."""
    return apart(m, name, _adder, shape, a=words[0], b=words[1])


def _adder(_: Module, a: Value, b: Value) -> Value:
    """The sum of two words."""
    return a + b
