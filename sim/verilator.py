"""Builds with Verilator, compiling its runtime once for all designs."""

import os
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import cocotb_tools.config

from ..hw.rtl import Rtl
from ..toolchain.cache import cached_folder, digest, scratch_folder
from ..toolchain.process import run_tool
from ..toolchain.programs import Program
from .waves import fst_options, is_fst

# A unit's bench is short, so compiling quickly matters more than running quickly. A chip's runs are long.
COMPILE_QUICKLY, RUN_QUICKLY = ("OPT_FAST=-O0", "OPT_GLOBAL=-O1"), "OPT_FAST=-O1"
# Optimizing across ports gives every instance its own copy of the code: twenty times as much for a MAC array.
# Sharing makes many small files, which compile five times faster in a few groups.
KEEP_MODULES_SHARED = ("-fno-inline", "-fno-gate", "-fno-dfg", "--output-groups", "4")
RANDOM_POWER_UP = ("--x-initial", "unique", "--x-assign", "unique")
WIDEST_PORT_WORDS = 1 << 16
# Its text names files that are not in the build folder, so make must not depend on them.
_FOR_USERS_VERILOG = ["-Wno-fatal", "-Wno-lint", "-Wno-style", "--no-timing", "--no-MMD"]


def write_sources(rtl: Rtl, folder: Path) -> list[str]:
    for name, text in rtl.files.items():
        (folder / name).write_text(text)
    return list(rtl.files)


def build_for_cocotb(verilator: Program, rtl: Rtl, *, waves: Path | None, long_runs: bool = False) -> Path:
    """The executable. Any lint warning about generated Verilog fails the build."""
    harness = cocotb_tools.config.share_dir / "lib" / "verilator" / "verilator.cpp"
    options = ["--cc", "--exe", "--vpi", "--prefix", "Vtop", "--Mdir", ".", "-o", "simulation"]
    options += ["-Wall"] if rtl.is_generated else _FOR_USERS_VERILOG
    options += [*KEEP_MODULES_SHARED, *RANDOM_POWER_UP, "--timescale", "1ps/1ps"]
    # Older Verilators cut a port that they hand to cocotb at 2,048 bits unless told otherwise.
    options += ["-CFLAGS", f"-DVL_VALUE_STRING_MAX_WORDS={WIDEST_PORT_WORDS}"]
    options += [
        "-LDFLAGS",
        "-Lcocotb -Wl,-rpath-link,cocotb -lcocotbvpi_verilator",
        *(fst_options(verilator) if is_fst(waves) else ["--trace"] if waves else []),
    ]
    flavour = digest(options, harness.read_text(), version("cocotb"))

    def fill(result: Path) -> None:
        with scratch_folder() as folder:
            # make cannot take a path with spaces, so everything it reads is named from here.
            shutil.copy(harness, folder)
            (folder / "cocotb").symlink_to(cocotb_tools.config.libs_dir)
            exposed = (f'public_flat_rw -module "{rtl.top.name}" -var "{port.name}"\n' for port in rtl.top.ports)
            (folder / "ports.vlt").write_text("`verilator_config\n" + "".join(exposed))
            sources = ["ports.vlt", *write_sources(rtl, folder), harness.name]
            verilator.run([*options, "--top-module", rtl.top.name, *sources], folder)
            make(verilator, folder, "Vtop", flavour, *[RUN_QUICKLY] * long_runs)
            shutil.copy(folder / "simulation", result)

    return cached_folder("verilator", digest(rtl.files, flavour, long_runs, verilator.version), fill) / "simulation"


def make(verilator: Program, folder: Path, prefix: str, flavour: str, *variables: str) -> None:
    """Runs a Verilator makefile. Builds of one `flavour` must compile the runtime alike, and share it."""
    # The makefile refuses a CURDIR with spaces, but has no other use for it.
    command = ["make", "CURDIR=.", "-j", str(os.cpu_count() or 1), "-f", f"{prefix}.mk", *COMPILE_QUICKLY, *variables]
    objects = [
        f"{name}.o"
        for name in re.findall(r"^\s+(verilated\w*) \\$", (folder / f"{prefix}_classes.mk").read_text(), re.M)
    ]

    def compile_runtime(result: Path) -> None:
        run_tool("the C++ build", [*command, *objects], folder, env=verilator.env)
        for name in objects:
            shutil.copy(folder / name, result)

    runtime = cached_folder(
        "verilator-runtime", digest(flavour, objects, verilator.version, str(verilator.path)), compile_runtime
    )
    for name in objects:
        shutil.copy(runtime / name, folder)
    run_tool("the C++ build", [*command, *(f"--old-file={name}" for name in objects)], folder, env=verilator.env)
