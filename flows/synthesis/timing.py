"""The longest path of the assembled netlist, by OpenSTA."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ...hw.rtl import Rtl
from ...hw.technology.cells import Technology
from ...hw.technology.memories import MemoryPricing
from ...toolchain.cache import scratch_folder
from ...toolchain.process import tool_error
from ...toolchain.programs import Program
from ..constraints import NO_BUDGETS, Budgets, sdc
from ..output_folders import MARK
from .liberty.cells import Liberty
from .liberty.copies import timing_copy
from .macro_cells import macro_liberty, macros_of
from .netlist import CLOCK, MappedModule, Netlist, register_label, structural_verilog

SCRIPT = "timing.tcl"
# Any period gives the same longest path, since there is one clock and the budgets are in ns.
_PERIOD_NS = 10.0


@dataclass(frozen=True)
class Conditions:
    """What a path meets beyond the gates: memories, and the world outside the ports."""

    memories: MemoryPricing = "flat"
    budgets: Budgets = NO_BUDGETS


GATES_ALONE = Conditions()


@dataclass(frozen=True)
class PathPoint:
    """A named signal on the critical path, and when it settles."""

    signal: str
    arrival_ns: float


@dataclass(frozen=True)
class Timing:
    """`critical_path_ns` includes the clock-to-output and set-up times at the path's ends, and its budgets."""

    critical_path_ns: float
    points: tuple[PathPoint, ...]


def time_with_opensta(
    rtl: Rtl,
    netlist: Netlist,
    liberty: Liberty,
    technology: Technology,
    sta: Program,
    conditions: Conditions = GATES_ALONE,
) -> Timing:
    files = timing_files(
        rtl, netlist, technology, 1000 / _PERIOD_NS, conditions, "report_checks -path_delay max -digits 4\n"
    )
    return _read_report(run_opensta(sta, liberty, files), netlist, liberty)


def logic_verilog(rtl: Rtl, netlist: Netlist) -> str:
    """The gates, with each macro as an instance of a module that is left undefined."""
    logic = {module.name: netlist[module.name] for module in rtl.modules if not module.macro_bits}
    return f"// {MARK}.\n{structural_verilog(logic)}"


def port_conditions(technology: Technology) -> str:
    """Tcl for what drives the inputs and loads the outputs. It leaves the inputs but the clock in `data_inputs`."""
    return f"""\
set data_inputs {{}}
foreach port [all_inputs] {{ if {{[get_full_name $port] != "clk"}} {{ lappend data_inputs $port }} }}
set_driving_cell -lib_cell {technology.input_driver} $data_inputs
set_load {technology.output_load_ff} [all_outputs]
"""


def timing_files(
    rtl: Rtl, netlist: Netlist, technology: Technology, clock_mhz: float, conditions: Conditions, reports: str
) -> dict[str, str]:
    """The script, which ends in `reports`, and all that it reads but `cells.lib`."""
    files = {"netlist.v": logic_verilog(rtl, netlist), "constraints.sdc": sdc(rtl.top, clock_mhz, conditions.budgets)}
    macros, read_macros = macros_of(rtl), ""
    if macros and conditions.memories == "modelled":
        files["macros.lib"], read_macros = macro_liberty(macros), "read_liberty macros.lib\n"
    elif macros:
        stand_ins = structural_verilog({macro.name: netlist[macro.name] for macro in macros})
        files["macros.v"] = f"// {MARK}. These stand in for the macros in timing, and store nothing.\n{stand_ins}"
        read_macros = "read_verilog macros.v\n"
    # Before layout a wire has next to no resistance, so the lumped calculator is as good, and twice as fast.
    files[SCRIPT] = f"""\
# {MARK}. Run it in this folder: sta -exit {SCRIPT}
read_liberty cells.lib
{read_macros}set_cmd_units -time ns -capacitance fF
read_verilog netlist.v
link_design {rtl.top.name}
set_delay_calculator lumped_cap
read_sdc constraints.sdc
{port_conditions(technology)}{reports}"""
    return files


def run_opensta(sta: Program, liberty: Liberty, files: Mapping[str, str]) -> str:
    """OpenSTA exits with 0 after most errors, so its output is what counts."""
    with scratch_folder() as folder:
        (folder / "cells.lib").symlink_to(timing_copy(liberty.path))
        for name, text in files.items():
            (folder / name).write_text(text)
        report = sta.run(["-no_splash", "-no_init", "-exit", SCRIPT], folder)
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
    if gate.kind in netlist:  # a modelled macro
        instances, label = [*instances, gate_name], pin if pin != CLOCK else None
    elif pin == (cell := liberty.cell(gate.kind)).clock_pin:
        return None
    else:
        label = register_label(module, gate, cell) if cell.storage else module.labels.get(gate.pins[pin][0])
    return ".".join([*(instance.removeprefix("u_") for instance in instances), label]) if label else None
