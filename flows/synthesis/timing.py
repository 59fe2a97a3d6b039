"""The longest path of the assembled netlist, by OpenSTA."""

import re
from dataclasses import dataclass

from ...hw.technology.cells import Technology
from ...toolchain.cache import scratch_folder
from ...toolchain.process import tool_error
from ...toolchain.programs import Program
from .liberty.cells import Liberty
from .liberty.copies import timing_copy
from .netlist import MappedModule, Netlist, register_label, structural_verilog

# Any period gives the same longest path: there is one clock, and ports have no delay outside.
_PERIOD_NS = 10.0


@dataclass(frozen=True)
class PathPoint:
    """A named signal on the critical path, and when it settles."""

    signal: str
    arrival_ns: float


@dataclass(frozen=True)
class Timing:
    """`critical_path_ns` includes the clock-to-output and set-up times at the path's ends."""

    critical_path_ns: float
    points: tuple[PathPoint, ...]


def time_with_opensta(netlist: Netlist, liberty: Liberty, technology: Technology, sta: Program) -> Timing:
    top = list(netlist.values())[-1]
    clock_port = " [get_ports clk]" if "clk" in top.port_nets else ""
    # Before layout a wire has next to no resistance, so the lumped calculator is as good, and twice as fast.
    script = f"""\
read_liberty cells.lib
set_cmd_units -time ns -capacitance fF
read_verilog netlist.v
link_design {top.name}
set_delay_calculator lumped_cap
create_clock -name clk -period {_PERIOD_NS}{clock_port}
set data_inputs {{}}
foreach port [all_inputs] {{ if {{[get_full_name $port] != "clk"}} {{ lappend data_inputs $port }} }}
set_input_delay 0 -clock clk $data_inputs
set_driving_cell -lib_cell {technology.input_driver} $data_inputs
set_output_delay 0 -clock clk [all_outputs]
set_load {technology.output_load_ff} [all_outputs]
report_checks -path_delay max -digits 4
"""
    return _read_report(run_opensta(sta, liberty, structural_verilog(netlist), script), netlist, liberty)


def run_opensta(sta: Program, liberty: Liberty, verilog: str, script: str) -> str:
    """OpenSTA exits with 0 after most errors, so its output is what counts."""
    with scratch_folder() as folder:
        (folder / "cells.lib").symlink_to(timing_copy(liberty.path))
        (folder / "netlist.v").write_text(verilog)
        (folder / "time.tcl").write_text(script)
        report = sta.run(["-no_splash", "-no_init", "-exit", "time.tcl"], folder)
    # A library may name a thing that it does not define, such as its operating conditions, and still be timed right.
    if re.search(r"^Error|black box|^(?!.*cells\.lib).*not found", report, re.M):
        raise tool_error("OpenSTA", "could not read or link the netlist", report)
    if not re.search(r"slack \((MET|VIOLATED)\)", report):
        raise tool_error("OpenSTA", "found no path to time", report)
    return report


def _read_report(report: str, netlist: Netlist, liberty: Liberty) -> Timing:
    slack = float(re.findall(r"(-?[\d.]+)\s+slack \(", report)[0])
    path = report[: report.index("data arrival time")]
    points: dict[str, float] = {}
    for arrival, pin, cell in re.findall(r"^\s*-?[\d.]+\s+(-?[\d.]+) [v^] (\S+) \((\w+)\)", path, re.M):
        signal = pin if cell in ("in", "out") else signal_name(netlist, liberty, pin.split("/"))
        if signal:
            points.setdefault(signal, float(arrival))
    return Timing(round(_PERIOD_NS - slack, 4), tuple(PathPoint(*point) for point in points.items()))


def signal_name(netlist: Netlist, liberty: Liberty, pin_path: list[str]) -> str | None:
    """The generator's name for the net at a cell's pin. A flip-flop's pins all go by the register's name."""
    *instances, gate_name, pin = pin_path
    module: MappedModule = list(netlist.values())[-1]
    for instance in instances:
        module = netlist[next(gate.kind for gate in module.gates if gate.name == instance)]
    gate = next(gate for gate in module.gates if gate.name == gate_name)
    cell = liberty.cell(gate.kind)
    if pin == cell.clock_pin:
        return None
    label = register_label(module, gate, cell) if cell.storage else module.labels.get(gate.pins[pin][0])
    return ".".join([*(instance.removeprefix("u_") for instance in instances), label]) if label else None
