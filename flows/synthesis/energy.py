"""What the changes of a module's nets cost, by the library's tables."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ...hw.technology.cells import Technology
from .circuits import Circuit
from .liberty.cells import Liberty
from .liberty.power_tables import read_power_tables
from .netlist import CLOCK, Net

# An ideal clock is given the slew of an input that drives this share of a buffer's allowed load.
CLOCK_LOAD_SHARE = 0.5


class Energy(NamedTuple):
    """In fJ per cycle. `switching` charges pins and wires; `clock` is all that the flip-flops' clock pins take."""

    switching: float = 0.0
    internal: float = 0.0
    clock: float = 0.0


class EnergyModel:
    """A pin and its wire are charged to the module that the pin is in. Children come before their parents."""

    def __init__(self, circuits: Mapping[str, Circuit], liberty: Liberty, technology: Technology) -> None:
        self._circuits, self._technology = circuits, technology
        self._tables, self._volts = read_power_tables(liberty.path), liberty.voltage_v
        self._driver = liberty.cell(technology.input_driver)
        self._loads: dict[str, dict[Net, float]] = {}
        for name, circuit in circuits.items():
            self._loads[name] = self._net_loads(circuit)

    def _net_loads(self, circuit: Circuit) -> dict[Net, float]:
        loads, wire = defaultdict[Net, float](float), self._technology.wire_load_per_pin_ff
        for placed in (*circuit.logic, *circuit.flip_flops):
            for pin, net in placed.inputs.items():
                loads[net] += placed.cell.input_load_ff[pin] + wire
        for child in circuit.children:
            module = self._circuits[child.kind].module
            for port in (port.name for port in module.ports if port.direction == "input"):
                for net, inner in zip(child.pins[port], module.port_nets[port], strict=True):
                    loads[net] += self._loads[child.kind][inner]
        for port in circuit.module.ports:
            for net in circuit.module.port_nets[port.name] if port.direction == "output" else ():
                loads[net] += self._technology.output_load_ff
        return loads

    def energy(self, name: str, toggles: Mapping[Net, float]) -> Energy:
        """Returns one instance's energy in a cycle, given each net's changes per cycle. The clock changes twice."""
        circuit, tables, technology = self._circuits[name], self._tables, self._technology
        loads, clock = self._loads[name], circuit.module.port_nets.get(CLOCK, [None])[0]
        clock_slew = self._input_slew(CLOCK_LOAD_SHARE * technology.unit_load_ff)
        slews: dict[Net | None, float] = {clock: clock_slew}
        switching = internal = clocking = 0.0

        def slew_of(net: Net) -> float:
            return slews[net] if net in slews else self._input_slew(loads[net])

        for placed in (*circuit.flip_flops, *circuit.logic):
            cell, changes = placed.cell, {pin: toggles.get(net, 0) for pin, net in placed.inputs.items()}
            slew = clock_slew if cell.storage else max(map(slew_of, placed.inputs.values()), default=clock_slew)
            for pin, net in placed.outputs.items():
                load = round(loads[net], 1)
                slews[net] = tables.slew(cell.name, pin, slew, load)
                if toggles.get(net):
                    internal += toggles[net] * _by_cause(tables.energies_fj(cell.name, pin, slew, load), changes)
        for placed in (*circuit.flip_flops, *circuit.logic):
            for pin, net in placed.inputs.items():
                charging = (placed.cell.input_load_ff[pin] + technology.wire_load_per_pin_ff) * self._volts**2 / 2
                inside = _by_cause(tables.energies_fj(placed.cell.name, pin, slew_of(net), 0.0), {})
                if net == clock:
                    clocking += 2 * (charging + inside)
                else:
                    switching += toggles.get(net, 0) * charging
                    internal += toggles.get(net, 0) * inside
        return Energy(switching, internal, clocking)

    def _input_slew(self, load_ff: float) -> float:
        return self._tables.slew(self._driver.name, self._driver.outputs[0], 0.0, round(load_ff, 1))


def _by_cause(energies: Mapping[str, float], changes: Mapping[str, float]) -> float:
    """Each input is taken to cause an output's changes in proportion to its own."""
    if not energies:
        return 0.0
    total = sum(changes.get(cause, 0) for cause in energies)
    if not total:
        return sum(energies.values()) / len(energies)
    return sum(energy * changes.get(cause, 0) for cause, energy in energies.items()) / total
