"""A hierarchy of mapped modules."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ...hw.rtl import Port, RtlModule
from ...rtl_gen.verilog.names import RESERVED_WORDS
from .liberty.cells import Cell

CLOCK = "clk"

Net = int | str  # a number, or the constant "0" or "1"


@dataclass
class Gate:
    """A library cell, or an instance of another module."""

    name: str
    kind: str
    pins: dict[str, list[Net]]


@dataclass
class MappedModule:
    """`labels` has the generator's name for each net that kept one, after a ~ if the net is its opposite.

    `script` and `log` are those of the Yosys runs that mapped it.
    """

    name: str
    ports: tuple[Port, ...]
    port_nets: dict[str, list[Net]]
    gates: list[Gate]
    labels: dict[Net, str] = field(default_factory=dict)
    script: str = ""
    log: str = ""


Netlist = dict[str, MappedModule]  # each module after those it uses


def from_yosys(source: RtlModule, mapped: dict[str, Any]) -> MappedModule:
    def nets(bits: list[Net]) -> list[Net]:
        return ["0" if bit == "x" else bit for bit in bits]

    gates = [
        Gate(
            f"u_{name}" if cell["type"] in source.children else f"g{index}",
            cell["type"],
            {pin: nets(bits) for pin, bits in cell["connections"].items()},
        )
        for index, (name, cell) in enumerate(mapped["cells"].items())
    ]
    labels: dict[Net, str] = {}
    public = {name: net["bits"] for name, net in mapped["netnames"].items() if not name.startswith("$")}
    # Later names win, so a register keeps its own name and not that of a port that it drives.
    for name in sorted(public, key=lambda name: (name.lstrip("~") not in mapped["ports"], -len(name.lstrip("~")))):
        bits = public[name]
        labels |= {net: f"{name}[{place}]" if len(bits) > 1 else name for place, net in enumerate(bits)}
    port_nets = {port.name: nets(mapped["ports"][port.name]["bits"]) for port in source.ports}
    return MappedModule(source.name, source.ports, port_nets, gates, labels, mapped["script"], mapped["log"])


def macro_stand_in(macro: RtlModule, flip_flop: Cell) -> MappedModule:
    """A flip-flop on every pin, so that paths end and start at the macro. It is timed but never counted."""
    module = MappedModule(macro.name, macro.ports, {}, [])
    output = min(flip_flop.outputs, key=flip_flop.inverts)
    for port in macro.ports:
        first = sum(map(len, module.port_nets.values()))
        nets: list[Net] = list(range(first, first + port.width))
        module.port_nets[port.name] = nets
        module.labels |= {
            net: f"{port.name}[{place}]" if port.width > 1 else port.name for place, net in enumerate(nets)
        }
        for net in nets if port.name != CLOCK else ():
            pins: dict[str, list[Net]] = {pin: [level] for pin, level in flip_flop.idle_levels.items()}
            pins |= {flip_flop.data_pin: [net]} | ({output: [net]} if port.direction == "output" else {})
            pins[flip_flop.clock_pin or ""] = module.port_nets[CLOCK]
            module.gates.append(Gate(f"g{net}", flip_flop.name, pins))
    return module


def register_label(module: MappedModule, gate: Gate, flip_flop: Cell) -> str | None:
    """The generator's name for what a flip-flop holds."""
    pins = (pin for pin in (*flip_flop.outputs, flip_flop.data_pin) if gate.pins.get(pin))
    return module.labels.get(gate.pins[next(pins)][0], "").lstrip("~") or None


def instance_counts(netlist: Netlist) -> Counter[str]:
    """How often each module occurs in the whole design."""
    counts = Counter({list(netlist)[-1]: 1})
    for module in reversed(netlist.values()):
        for gate in module.gates:
            if gate.kind in netlist:
                counts[gate.kind] += counts[module.name]
    return counts


def structural_verilog(netlist: Netlist) -> str:
    """The plainest Verilog, since OpenSTA rejects much else."""
    return "".join(map(_module_verilog, netlist.values()))


def _module_verilog(module: MappedModule) -> str:
    names: dict[Net, str] = {"0": "1'b0", "1": "1'b1"}
    lines, feedthroughs = [f"module {module.name} ({', '.join(port.name for port in module.ports)});"], []
    for port in sorted(module.ports, key=lambda port: port.direction):
        lines.append(f"{port.direction} {f'[{port.width - 1}:0] ' if port.width > 1 else ''}{port.name};")
        for place, net in enumerate(module.port_nets[port.name]):
            pin = f"{port.name}[{place}]" if port.width > 1 else port.name
            if names.setdefault(net, pin) != pin:
                feedthroughs.append(f"assign {pin} = {names[net]};")
    for net in dict.fromkeys(net for gate in module.gates for nets in gate.pins.values() for net in nets):
        if net not in names:
            names[net] = f"n{net}"
            lines.append(f"wire n{net};")

    def bus(nets: list[Net]) -> str:
        return names[nets[0]] if len(nets) == 1 else "{" + ", ".join(names[net] for net in reversed(nets)) + "}"

    for gate in module.gates:
        pins = ", ".join(f".{_escaped(pin)}({bus(nets)})" for pin, nets in gate.pins.items() if nets)
        lines.append(f"{_escaped(gate.kind)} {gate.name} ({pins});")
    return "\n".join([*lines, *feedthroughs, "endmodule\n"])


def _escaped(name: str) -> str:
    """A library may call a cell `nand`, which Verilog would read as its own primitive. Generated names are safe."""
    return f"\\{name} " if name in RESERVED_WORDS else name
