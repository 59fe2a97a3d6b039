"""The files that `synth -o` leaves: the netlist, the scripts and logs that made it, and its timing reports."""

from collections.abc import Iterator
from pathlib import Path

from ...hw.rtl import Rtl
from ...toolchain.programs import Program
from ..output_folders import MARK, replace_files
from .liberty.copies import timing_copy
from .libraries import CellLibrary
from .netlist import Netlist
from .timing import SCRIPT, Conditions, run_opensta, timing_files

MOST_PATHS = 10
_REPORT, _MAPPING = "timing.rpt", "mapping"
FIXED_NAMES = ("netlist.v", "macros.v", "macros.lib", "cells.lib", "constraints.sdc", SCRIPT, _REPORT)

_PATHS = f"report_checks -path_delay max -group_count {MOST_PATHS} -fields {{capacitance slew fanout}} -digits 4"
_REPORTS = f"""\
puts "The worst paths of all"
{_PATHS}
puts "The worst paths from the inputs"
{_PATHS} -from $data_inputs
puts "The worst paths to the outputs"
{_PATHS} -to [all_outputs]
report_wns -digits 4
report_tns -digits 4
"""


def write_products(
    folder: Path,
    rtl: Rtl,
    netlist: Netlist,
    library: CellLibrary,
    clock_mhz: float,
    conditions: Conditions,
    sta: Program | None,
) -> tuple[Path, ...]:
    """Without OpenSTA there is no timing report, but the script that makes it is still there."""
    files = timing_files(rtl, netlist, library.technology, clock_mhz, conditions, _REPORTS)
    if sta:
        report = run_opensta(sta, library.liberty, files)
        files[_REPORT] = f"{MARK}, with OpenSTA {sta.version} and {SCRIPT}. Times are in ns, and loads in fF.\n{report}"
    note = f"/* {MARK} from {library.technology.name}, whose licence applies. It has only the timing tables. */\n"
    files["cells.lib"] = note + timing_copy(library.path).read_text()
    for module in (module for module in netlist.values() if module.script):
        files[f"{_MAPPING}/{module.name}.ys"] = f"# {MARK}.\n{module.script}"
        files[f"{_MAPPING}/{module.name}.log"] = f"{MARK}.\n{module.log}"

    def earlier() -> Iterator[Path]:
        yield from (folder / name for name in FIXED_NAMES)
        yield from (file for ending in ("ys", "log") for file in (folder / _MAPPING).glob(f"*.{ending}"))

    return replace_files(folder, files, earlier)
