"""The three units on five cell libraries, with leakage beside OpenSTA's. A rerun resumes from the result cache."""

import re
from collections.abc import Iterable
from random import Random

from kpugen.flows import synthesize, verify
from kpugen.flows.generation import build_rtl
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.flows.synthesis.liberty.cells import Cell
from kpugen.flows.synthesis.libraries import CellLibrary, open_library
from kpugen.flows.synthesis.measurement import build_netlist
from kpugen.flows.synthesis.netlist import Gate, MappedModule, instance_counts, structural_verilog
from kpugen.hw import load_design
from kpugen.hw.params import UnitParams
from kpugen.hw.rtl import Port
from kpugen.reports.figures import figure
from kpugen.toolchain.cache import scratch_folder
from kpugen.toolchain.openroad import nangate45_lefs, open_openroad
from kpugen.toolchain.programs import OPENSTA

from .pages import progress, publish, test_data

LIBRARIES = {
    "Nangate45": None,
    "sky130 HD": "sky130_fd_sc_hd__tt_025C_1v80.lib.gz",
    "GF180 7-track": "gf180mcu_fd_sc_mcu7t5v0__tt_025C_5v00.lib.gz",
    "IHP SG13G2": "sg13g2_stdcell_typ_1p20V_25C.lib",
    "ASAP7 RVT": "asap7",
}
ARRAY = "mac rows=8 cols=2"
DESIGNS = (ARRAY, "kda key_dim=8 value_dim=8 lanes=2", "attnres lanes=2")
MOST_LEAKAGE_ERROR = 0.02
# These give leakage only by state, which OpenSTA 2.0.17 counts twice, so the later one in OpenROAD is asked too.
BY_STATE = ("GF180 7-track", "ASAP7 RVT")
# The later one takes an output that a state names as independent of the inputs, which is right only if they are held.
STATES_NAME_OUTPUTS = "ASAP7 RVT"
_PORTS = ("low", "high", "data", "clk")
_HOLD = "".join(f"set_power_activity -input_ports {_PORTS[level]} -activity 0 -duty {level}\n" for level in (0, 1))


def run() -> bool:
    rows, is_good = [], True
    for name, file in LIBRARIES.items():
        liberty = file and test_data() / "liberty" / file
        for words in DESIGNS:
            design = load_design(*words.split())
            result = synthesize(design, liberty=liberty, timer="opensta", progress=progress)
            ours, *theirs = _leakage_nw(design, open_library(liberty), asks_openroad=name in BY_STATE)
            passed = verify(design, netlist=True, liberty=liberty, progress=progress).passed if words == ARRAY else None
            is_near = [abs(ours / each - 1) <= MOST_LEAKAGE_ERROR for each in theirs]
            agrees = "yes" if any(is_near[:2]) else "only when held" if is_near[-1] else "NO"
            is_good &= passed is not False and ours > 0
            is_good &= is_near[-1] if name == STATES_NAME_OUTPUTS else agrees == "yes"
            figures = f"{result.area_um2.logic:,.0f}", f"{result.critical_path_ns:.2f}", figure(ours / 1e3)
            verdict = {None: "", True: "yes", False: "NO"}[passed]
            reported = [figure(each / 1e3) for each in theirs] + [""] * (3 - len(theirs))
            rows.append((name, f"`{words}`", *figures, *reported, agrees, verdict))
            progress(str(rows[-1]))
    header = ("library", "design", "logic, µm²", "path, ns", "leakage, µW", "OpenSTA 2.0.17's", "OpenROAD's")
    header += ("OpenROAD's, inputs held", "within 2%", "gates equal model")
    publish("libraries", markdown_table(header, rows), "docs/synthesis.md")
    return is_good


def _leakage_nw(design: UnitParams, library: CellLibrary, *, asks_openroad: bool) -> list[float]:
    """Of the logic: the sum that `--power` reports, and then `report_power` on the same cells.

    That is asked of OpenSTA, of OpenROAD, and of OpenROAD with each gate's inputs held at random levels.
    """
    rtl = build_rtl(design)
    netlist, _ = build_netlist(rtl, "area", library=library)
    instances = instance_counts(netlist)
    cells = [
        library.liberty.cell(gate.kind)
        for module in rtl.modules
        for gate in netlist[module.name].gates * instances[module.name]
        if not module.macro_bits and gate.kind not in netlist
    ]
    # OpenSTA 2.0.17's power report crashes on the KDA unit's netlist, so it gets the same cells side by side.
    bare = _side_by_side(cells)
    supplies = set(re.findall(r'pg_pin\s*\(\s*"?(\w+)', library.path.read_text()))
    with scratch_folder() as folder:
        (folder / "cells.lib").symlink_to(library.path)
        (folder / "cells.lef").write_text(_lef({cell.name: cell for cell in cells}.values(), supplies))
        (folder / "netlist.v").write_text(structural_verilog({bare.name: bare}))
        script = f"read_liberty cells.lib\nread_verilog netlist.v\nlink_design {bare.name}\n"
        script += "create_clock -period 1000 clk\n"
        (folder / "sta.tcl").write_text(f"{script}report_power -digits 6\n")
        reports = [OPENSTA.get().run(["-no_splash", "-no_init", "-exit", "sta.tcl"], folder)]
        for activity in ("", _HOLD) if asks_openroad else ():
            outlines = f"read_lef {nangate45_lefs()[0]}\nread_lef cells.lef\n"
            (folder / "openroad.tcl").write_text(f"{outlines}{script}{activity}report_power -digits 6\n")
            reports.append(open_openroad(may_fetch=True, progress=progress).run(["openroad.tcl"], folder))
    totals = (re.findall(r"^Total\s+\S+\s+\S+\s+(\S+)", report, re.M)[0] for report in reports)
    return [sum(cell.leakage_nw for cell in cells), *(float(watts) * 1e9 for watts in totals)]


def _side_by_side(cells: Iterable[Cell]) -> MappedModule:
    """A gate's inputs are on `low` or `high` at random. A flip-flop's are on `data` and `clk`, which are never held."""
    random = Random(0)

    def net(cell: Cell, pin: str) -> int:
        return _PORTS.index("clk" if pin == cell.clock_pin else "data") if cell.storage else random.getrandbits(1)

    gates = [Gate(f"g{at}", cell.name, {pin: [net(cell, pin)] for pin in cell.inputs}) for at, cell in enumerate(cells)]
    ports = tuple(Port(name, "input", 1) for name in _PORTS)
    return MappedModule("cells", ports, {name: [at] for at, name in enumerate(_PORTS)}, gates)


def _lef(cells: Iterable[Cell], supplies: set[str]) -> str:
    """OpenROAD links only cells that have an outline, and crashes unless it has all their supply pins."""
    lines = ["VERSION 5.6 ;"]
    for cell in cells:
        pins = [(pin, "INPUT") for pin in cell.inputs] + [(pin, "OUTPUT") for pin in cell.outputs]
        pins += [(pin, "INOUT ; USE POWER") for pin in sorted(supplies)]
        lines += [f"MACRO {cell.name}", "CLASS BLOCK ;", "SIZE 1 BY 1 ;"]
        lines += [f"PIN {pin} DIRECTION {direction} ; END {pin}" for pin, direction in pins]
        lines.append(f"END {cell.name}")
    return "\n".join([*lines, "END LIBRARY\n"])
