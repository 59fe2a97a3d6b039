"""Builds a chip with Verilator, on a board whose memory and host are in C++."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ...hw.core.chip import START_COMMAND
from ...hw.rtl import Rtl
from ...hw.streams import Bus
from ...rtl_gen.axi.header import c_header
from ...toolchain.cache import cached_folder, digest, scratch_folder
from ...toolchain.programs import VERILATOR
from ...toolchain.progress import Progress, quiet
from ..verilator import RANDOM_POWER_UP, make, write_sources
from .hierarchy import core_path, module_at
from .inlining import INLINING_OPTIONS, inlining_directives
from .memory import RESET_CYCLES


def build_board(
    rtl: Rtl,
    bus: Bus,
    harness: Mapping[str, str],
    probes: Iterable[tuple[str, str]],
    progress: Progress = quiet,
    linking: Sequence[str] = (),
) -> Path:
    """The executable. The `harness` has C++ files by name, and includes bench.h. A probe is a module and a signal."""
    verilator = VERILATOR.get(progress)
    options = ["--cc", "--exe", "--prefix", "Vtop", "--Mdir", ".", "--no-decoration", *linking]
    options += [*INLINING_OPTIONS, *RANDOM_POWER_UP]
    widths = {port.name: port.width for port in module_at(rtl, *core_path(bus)).ports}
    sizes = {
        "CHIP_SCOPE": f'"{".".join([rtl.top.name, *core_path(bus)])}"',
        "PORT_BYTES": widths["mem_req_wstrb"],
        "ADDRESS_BITS": widths["mem_req_addr"],
        "RESET_CYCLES": RESET_CYCLES,
        "START_COMMAND": START_COMMAND,
    }
    own = {"board.h": "board.h", "bench.h": f"{bus}_bench.h"}
    files = {**harness, **{name: Path(__file__).with_name(source).read_text() for name, source in own.items()}}
    files["chip.h"] = "".join(f"#define {name} {value}\n" for name, value in sizes.items())
    files |= {"kpu.h": c_header("kpu", widths["mem_req_addr"], {})} if bus == "axi" else {}
    exposed = (f'public_flat_rd -module "{module}" -var "{signal}"' for module, signal in probes)
    files["board.vlt"] = "\n".join(["`verilator_config", *exposed, *inlining_directives(rtl), ""])

    def fill(result: Path) -> None:
        progress(f"building {rtl.top.name} with verilator")
        with scratch_folder() as folder:
            for name, text in files.items():
                (folder / name).write_text(text)
            sources = ["board.vlt", *write_sources(rtl, folder), *(name for name in files if name.endswith(".cpp"))]
            verilator.run([*options, "--top-module", rtl.top.name, *sources], folder)
            shutil.copy(make(verilator, folder, "Vtop", long_runs=True), result / "simulation")

    return cached_folder("chip-simulator", digest(rtl.files, options, files, verilator.version), fill) / "simulation"
