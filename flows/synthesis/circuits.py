"""A mapped module as logic that can be evaluated: its cells' Liberty functions, in the order that values flow."""

from collections.abc import Callable, Container, MutableMapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ...inputs.errors import ToolError
from .liberty.cells import Cell, Liberty
from .liberty.functions import parse_function
from .netlist import CLOCK, Gate, MappedModule, Net

Values = MutableMapping[Net, Any]


@dataclass(frozen=True)
class Placed:
    """A library cell, and the net on each pin that has one."""

    cell: Cell
    inputs: dict[str, Net]
    outputs: dict[str, Net]

    def evaluate(self, expression: str, values: Values, state: Any = None) -> Any:
        names = {"0": values["0"], "1": values["1"]}
        if storage := self.cell.storage:
            names |= {storage.state: state, storage.opposite: ~state}
        names |= {pin: values[net] for pin, net in self.inputs.items() if net in values}
        try:
            return parse_function(expression)(names)
        except KeyError as error:
            raise ToolError(f"{self.cell.name} cannot be simulated: nothing gives its {error} a value") from None


@dataclass(frozen=True)
class Circuit:
    """Each of `logic` comes after those that drive it. `children` are the instances of other modules."""

    module: MappedModule
    logic: tuple[Placed, ...]
    flip_flops: tuple[Placed, ...]
    children: tuple[Gate, ...]

    def settle(self, values: Values, states: list[Any], keep: Callable[[Net, Any], Any]) -> list[Any]:
        """Adds each cell's outputs to the values of the inputs, constants and children. Returns the next states.

        `keep` gets a net and its value, and gives what later cells see of it.
        """
        stored = list(zip(self.flip_flops, states, strict=True))
        for placed, state in (*stored, *((placed, None) for placed in self.logic)):
            for pin, net in placed.outputs.items():
                values[net] = keep(net, placed.evaluate(placed.cell.functions[pin], values, state))
        return [
            placed.evaluate(placed.cell.storage.next_state, values, state)
            for placed, state in stored
            if placed.cell.storage
        ]


def circuit_of(module: MappedModule, modules: Container[str], liberty: Liberty) -> Circuit:
    """`modules` names those of the design."""
    logic, flip_flops = list[Placed](), list[Placed]()
    for gate in module.gates:
        if gate.kind not in modules:
            cell, pins = liberty.cell(gate.kind), {pin: nets[0] for pin, nets in gate.pins.items() if nets}
            outputs = {pin: pins.pop(pin) for pin in cell.outputs if pin in pins}
            if cell.storage and [pins.get(cell.clock_pin or "")] != module.port_nets.get(CLOCK):
                raise ToolError(f"{cell.name} in {module.name} is not clocked by the rising edge of {CLOCK}")
            if any(pins.get(pin) != level for pin, level in cell.idle_levels.items()):
                raise ToolError(f"the clear or preset of {cell.name} in {module.name} is not tied off")
            (flip_flops if cell.storage else logic).append(Placed(cell, pins, outputs))
    drivers = {net: index for index, placed in enumerate(logic) for net in placed.outputs.values()}
    needs = {at: [drivers[net] for net in each.inputs.values() if net in drivers] for at, each in enumerate(logic)}
    try:
        ordered = tuple(logic[index] for index in TopologicalSorter(needs).static_order())
    except CycleError:
        raise ToolError(f"the gates of {module.name} form a loop") from None
    return Circuit(module, ordered, tuple(flip_flops), tuple(gate for gate in module.gates if gate.kind in modules))
