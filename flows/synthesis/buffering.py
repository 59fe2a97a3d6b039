"""Puts buffer trees on overloaded nets, inside modules and between them.

ABC cannot do this: it sees one module at a time, and neither flip-flops nor full adders.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count

from ...hw.technology.cells import Technology
from .liberty.cells import Liberty
from .netlist import CLOCK, Gate, MappedModule, Net, Netlist

# A net on fewer of a module's output bits than this is left to its own driver.
_FEWEST_COPIES = 8


@dataclass
class _Sink:
    nets: list[Net]
    place: int
    load_ff: float


def buffer_design(netlist: Netlist, liberty: Liberty, technology: Technology) -> dict[str, Counter[str]]:
    """Changes the netlist in place. Returns the buffers added to each module. The clock is left ideal."""
    buffers = _Buffers(liberty, technology)
    return {name: buffers.buffer(module) for name, module in netlist.items()}


class _Buffers:
    def __init__(self, liberty: Liberty, technology: Technology) -> None:
        self._liberty, self._technology = liberty, technology
        # What each input bit of a finished module weighs on its parent's net.
        self._port_loads: dict[str, dict[str, list[float]]] = {}

    def buffer(self, module: MappedModule) -> Counter[str]:
        sinks, strengths = self._survey(module)
        used = [net for nets in module.port_nets.values() for net in nets] + [
            *sinks,
            *strengths,
            *module.labels,
        ]
        fresh = count(max((net for net in used if isinstance(net, int)), default=0) + 1)
        added: Counter[str] = Counter()
        ideal = {"0", "1", *module.port_nets.get(CLOCK, ())}
        for net in [net for net in sinks if net not in ideal]:
            while _load(sinks[net]) > strengths.get(net, 1) * self._technology.unit_load_ff:
                before = _load(sinks[net])
                gates = [self._drive(group, net, next(fresh)) for group in self._groups(sinks[net])]
                sinks[net] = [self._input_of(gate) for gate in gates]
                module.gates += gates
                added.update(gate.kind for gate in gates)
                if _load(sinks[net]) >= before:  # this library's buffers weigh as much as they may drive
                    break
        self._port_loads[module.name] = {
            port.name: [_load(sinks.get(net, [])) for net in module.port_nets[port.name]]
            for port in module.ports
            if port.direction == "input"
        }
        return added

    def _survey(self, module: MappedModule) -> tuple[dict[Net, list[_Sink]], dict[Net, float]]:
        sinks: dict[Net, list[_Sink]] = defaultdict(list)
        strengths: dict[Net, float] = {}
        for gate in module.gates:
            if gate.kind in self._port_loads:
                loads, strength = self._port_loads[gate.kind], 1
            else:
                cell = self._liberty.cell(gate.kind)
                loads, strength = (
                    {pin: [self._pin_load(gate.kind, pin)] for pin in cell.input_load_ff},
                    cell.drive_strength,
                )
            for pin, nets in gate.pins.items():
                for place, net in enumerate(nets):
                    if pin in loads:
                        sinks[net].append(_Sink(nets, place, loads[pin][place]))
                    else:
                        strengths[net] = strength
        # The parent takes each output bit for a net with a driver of its own, and loads each one apart.
        outputs = [module.port_nets[port.name] for port in module.ports if port.direction == "output"]
        copies = Counter(net for nets in outputs for net in nets)
        for nets in outputs:
            for place, net in enumerate(nets):
                if copies[net] >= _FEWEST_COPIES:
                    sinks[net].append(_Sink(nets, place, self._technology.unit_load_ff / 2))
        return sinks, strengths

    def _input_of(self, buffer: Gate) -> _Sink:
        (pin,) = self._liberty.cell(buffer.kind).inputs
        return _Sink(buffer.pins[pin], 0, self._pin_load(buffer.kind, pin))

    def _pin_load(self, cell: str, pin: str) -> float:
        return self._liberty.cell(cell).input_load_ff[pin] + self._technology.wire_load_per_pin_ff

    def _capacity(self, buffer: str) -> float:
        return self._liberty.cell(buffer).drive_strength * self._technology.unit_load_ff

    def _groups(self, sinks: list[_Sink]) -> list[list[_Sink]]:
        groups: list[list[_Sink]] = []
        room = 0.0
        for sink in sinks:
            if not groups or sink.load_ff > room:
                groups.append([])
                room = self._capacity(self._technology.buffers[-1])
            groups[-1].append(sink)
            room -= sink.load_ff
        return groups

    def _drive(self, group: list[_Sink], source: Net, net: int) -> Gate:
        choices = self._technology.buffers
        kind = next((buffer for buffer in choices if self._capacity(buffer) >= _load(group)), choices[-1])
        for sink in group:
            sink.nets[sink.place] = net
        cell = self._liberty.cell(kind)
        return Gate(f"b{net}", kind, {cell.inputs[0]: [source], cell.outputs[0]: [net]})


def _load(sinks: list[_Sink]) -> float:
    return sum(sink.load_ff for sink in sinks)
