"""The fallback timer: ABC's, on the whole netlist made flat."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from ...hw.technology.cells import Technology
from ...inputs.errors import ToolError
from ...toolchain.cache import scratch_folder
from ...toolchain.process import run_tool, tool_error
from ...toolchain.programs import Program
from .liberty.cells import Liberty
from .liberty.copies import mapping_copy
from .netlist import MappedModule, Net, Netlist, register_label
from .timing import PathPoint, Timing


def time_with_abc(netlist: Netlist, liberty: Liberty, technology: Technology, yosys: Program) -> Timing:
    """Leaves out flip-flop delays and wires, so it reads lower than OpenSTA."""
    flat = _FlatLogic(netlist, liberty, technology)
    with scratch_folder() as folder:
        (folder / "cells.lib").symlink_to(mapping_copy(liberty.path))
        (folder / "whole.blif").write_text(flat.blif())
        (folder / "abc.constr").write_text(technology.abc_constraints)
        script = "read_lib -w cells.lib; read_constr abc.constr; read_blif whole.blif; topo; stime -p"
        report = run_tool("ABC", [yosys.path.with_name("yosys-abc"), "-s", "-c", script], folder, env=yosys.env)
    delay = re.search(r"Delay\s*=\s*([\d.]+) ps", report)
    ends = re.search(r"Start-point = pi(\d+).*End-point = po(\d+)", report)
    if re.search("Skipping|non-driven", report):
        raise tool_error("ABC", "did not read the whole netlist", report)
    # A path that starts past the last input starts at a constant.
    if not (delay and ends and int(ends[1]) < len(flat.starts)):
        raise tool_error("ABC", "found no path to time", report)
    total = round(float(delay[1]) / 1000, 4)
    start, (end, _) = list(flat.starts.values())[int(ends[1])], list(flat.ends.values())[int(ends[2])]
    return Timing(total, (PathPoint(start, 0.0), PathPoint(end, total)))


@dataclass
class _FlatLogic:
    """All logic between ports and flip-flops. Full adders become plain gates, since ABC cannot see through them."""

    netlist: Netlist
    liberty: Liberty
    technology: Technology
    starts: dict[str, str] = field(default_factory=dict)
    ends: dict[str, tuple[str, str]] = field(default_factory=dict)
    _lines: list[str] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=count)

    def blif(self) -> str:
        top = list(self.netlist.values())[-1]
        names = self._add(top, "", {})
        for port in top.ports:
            for net in top.port_nets[port.name]:
                if port.direction == "input":
                    self.starts[names[net]] = top.labels.get(net, port.name)
                else:
                    self._end(top.labels.get(net, port.name), names[net])
        if not self.ends:
            raise ToolError("the netlist has no path to time")
        ends = [self._buffer(net, name) for name, (_, net) in self.ends.items()]
        header = [".model whole", f".inputs {' '.join(self.starts)}", f".outputs {' '.join(self.ends)}"]
        return "\n".join([*header, ".gate _const0_ z=zero", ".gate _const1_ z=one", *self._lines, *ends, ".end\n"])

    def _add(self, module: MappedModule, prefix: str, outer: dict[str, list[str]]) -> dict[Net, str]:
        names: dict[Net, str] = {"0": "zero", "1": "one"}
        for port in sorted(module.ports, key=lambda port: port.direction):
            for place, net in enumerate(module.port_nets[port.name]):
                wanted = outer[port.name][place] if port.name in outer else names.get(net) or self._new_net()
                if names.setdefault(net, wanted) != wanted:
                    self._lines.append(self._buffer(names[net], wanted))
        for gate in module.gates:
            pins = {
                pin: [names.get(net) or names.setdefault(net, self._new_net()) for net in nets]
                for pin, nets in gate.pins.items()
            }
            if gate.kind in self.netlist:
                self._add(self.netlist[gate.kind], f"{prefix}{gate.name.removeprefix('u_')}.", pins)
                continue
            cell, nets = self.liberty.cell(gate.kind), {pin: found[0] for pin, found in pins.items()}
            if cell.clock_pin:
                label = prefix + (register_label(module, gate, cell) or gate.name)
                self.starts |= {nets[pin]: label for pin in cell.outputs if pin in nets}
                self._end(label, nets[cell.data_pin])
            elif gate.kind == self.technology.full_adder:
                inner = {name: self._new_net() for name in ("half", "both", "passed")}
                self._lines += [f".gate {line.format(**nets, **inner)}" for line in self.technology.full_adder_gates]
            else:
                self._lines.append(f".gate {gate.kind} {' '.join(f'{pin}={net}' for pin, net in nets.items())}")
        return names

    def _buffer(self, source: str, target: str) -> str:
        """A mapped BLIF file cannot give one net two names."""
        cell = self.liberty.cell(self.technology.buffers[0])
        return f".gate {cell.name} {cell.inputs[0]}={source} {cell.outputs[0]}={target}"

    def _new_net(self) -> str:
        return f"n{next(self._numbers)}"

    def _end(self, label: str, net: str) -> None:
        self.ends[f"end{len(self.ends)}"] = (label, net)
