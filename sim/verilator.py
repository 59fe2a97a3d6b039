"""Builds with Verilator, compiling its runtime once for all designs."""

import os
import re
import shutil
from functools import partial
from importlib.metadata import version
from pathlib import Path

import cocotb_tools.config

from ..hw.formats.blocks import ceil_div
from ..hw.rtl import Rtl
from ..toolchain.cache import cached_folder, digest, scratch_folder
from ..toolchain.process import run_together, run_tool
from ..toolchain.programs import Program
from .waves import fst_options, is_fst

# Optimizing across ports gives every instance its own copy of the code: twenty times as much for a MAC array.
KEEP_MODULES_SHARED = ("-fno-inline", "-fno-gate", "-fno-dfg", "--no-decoration")
RANDOM_POWER_UP = ("--x-initial", "unique", "--x-assign", "unique")
WIDEST_PORT_WORDS = 1 << 16
# Its text names files that are not in the build folder, so make must not depend on them.
FOR_USERS_VERILOG = ["-Wno-fatal", "-Wno-lint", "-Wno-style", "--no-timing", "--no-MMD"]
# Each file of C++ costs a second for its headers, so Verilator's are joined into groups of about this size.
_GROUP_BYTES = 2_000_000
# -O1 would take twice as long to compile. The `brief` code runs once, or in a bench that is too short to repay that.
_MAKEFILE = """\
include {prefix}.mk
OPT_FAST = -Og
OPT_GLOBAL = -Og
brief%.o: OPT_FAST = -O0
linked: {objects} $(VK_GLOBAL_OBJS)
\t$(LINK) $(LDFLAGS) $^ $(LDLIBS) $(LIBS) -o $@
"""


def write_sources(rtl: Rtl, folder: Path) -> list[str]:
    for name, text in rtl.files.items():
        (folder / name).write_text(text)
    return list(rtl.files)


def build_for_cocotb(verilator: Program, rtl: Rtl, *, waves: Path | None, long_runs: bool = False) -> Path:
    """The executable. Any lint warning about generated Verilog fails the build."""
    harness = cocotb_tools.config.share_dir / "lib" / "verilator" / "verilator.cpp"
    options = ["--cc", "--exe", "--vpi", "--prefix", "Vtop", "--Mdir", "."]
    options += ["-Wall"] if rtl.is_generated else FOR_USERS_VERILOG
    options += [*KEEP_MODULES_SHARED, *RANDOM_POWER_UP, "--timescale", "1ps/1ps"]
    # Older Verilators cut a port that they hand to cocotb at 2,048 bits unless told otherwise.
    options += ["-CFLAGS", f"-DVL_VALUE_STRING_MAX_WORDS={WIDEST_PORT_WORDS}"]
    options += [
        "-LDFLAGS",
        "-Lcocotb -Wl,-rpath-link,cocotb -lcocotbvpi_verilator",
        *(fst_options(verilator) if is_fst(waves) else ["--trace"] if waves else []),
    ]

    def fill(result: Path) -> None:
        with scratch_folder() as folder:
            # make cannot take a path with spaces, so everything it reads is named from here.
            shutil.copy(harness, folder)
            (folder / "cocotb").symlink_to(cocotb_tools.config.libs_dir)
            exposed = (f'public_flat_rw -module "{rtl.top.name}" -var "{port.name}"\n' for port in rtl.top.ports)
            (folder / "ports.vlt").write_text("`verilator_config\n" + "".join(exposed))
            sources = ["ports.vlt", *write_sources(rtl, folder), harness.name]
            verilator.run([*options, "--top-module", rtl.top.name, *sources], folder)
            shutil.copy(make(verilator, folder, "Vtop", long_runs=long_runs), result / "simulation")

    key = digest(rtl.files, options, harness.read_text(), version("cocotb"), long_runs, verilator.version)
    return cached_folder("verilator", key, fill) / "simulation"


def make(verilator: Program, folder: Path, prefix: str, *variables: str, long_runs: bool = False) -> Path:
    """Compiles and links all the folder's C++. Builds that would compile the runtime alike share it."""
    # A harness comes after the model, which its macros then cannot change.
    sources = sorted(folder.glob("*.cpp"), key=lambda file: (not file.name.startswith(prefix), file.name))
    brief = [file for file in sources if not long_runs or file.stem.endswith("__Slow")]
    groups = _grouped("busy", [file for file in sources if file not in brief]) | _grouped("brief", brief)
    for name, files in groups.items():
        (folder / f"{name}.cpp").write_text("".join(f'#include "{file.name}"\n' for file in files))
    (folder / "Makefile").write_text(_MAKEFILE.format(prefix=prefix, objects=" ".join(f"{name}.o" for name in groups)))
    # The makefile refuses a CURDIR with spaces, but has no other use for it.
    command = ["make", "--no-print-directory", "CURDIR=.", "-j", str(os.cpu_count() or 1), "-f", "Makefile", *variables]
    objects = [
        f"{name}.o"
        for name in re.findall(r"^\s+(verilated\w*) \\$", (folder / f"{prefix}_classes.mk").read_text(), re.M)
    ]
    run_together([partial(_add_runtime_object, verilator, command, folder, name) for name in objects])
    kept = [f"--old-file={name}" for name in objects]
    run_tool("the C++ build", [*command, *kept, "linked"], folder, env=verilator.env)
    return folder / "linked"


def _add_runtime_object(verilator: Program, command: list[str], folder: Path, name: str) -> None:
    def compile_once(result: Path) -> None:
        run_tool("the C++ build", [*command, name], folder, env=verilator.env)
        shutil.copy(folder / name, result)

    recipe = run_tool("the C++ build", [*command, "--dry-run", name], folder, env=verilator.env)
    # The macros that tell of traces are for a harness, and change nothing in the runtime.
    key = digest(re.sub(r"-DVM_TRACE\w*=\d", "", recipe).split(), verilator.version, str(verilator.path))
    shutil.copy(cached_folder("verilator-runtime", key, compile_once) / name, folder)


def _grouped(name: str, files: list[Path]) -> dict[str, list[Path]]:
    """Groups of about equal size, at most one for each core, in which the files keep their order."""
    sizes = {file: file.stat().st_size for file in files}
    loads, places = [0] * min(ceil_div(sum(sizes.values()), _GROUP_BYTES), os.cpu_count() or 1), {}
    for file in sorted(files, key=sizes.__getitem__, reverse=True):
        places[file] = loads.index(min(loads))
        loads[places[file]] += sizes[file]
    return {f"{name}{at}": [file for file in files if places[file] == at] for at in range(len(loads))}
