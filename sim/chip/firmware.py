"""Compiles a host's firmware, and runs it beside a chip on AXI."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path

from ...hw.rtl import Rtl
from ...toolchain.files import write_files
from ...toolchain.process import run_tool
from ...toolchain.programs import VERILATOR
from ...toolchain.progress import Progress, quiet
from .board import build_board
from .memory import MemoryTiming

_HARNESS, _HOOKS = Path(__file__).with_name("firmware.cpp"), Path(__file__).with_name("firmware_hooks.h")
# The chip has hung if the host waits for this many cycles in which it moves no beat.
_PATIENCE = 1 << 22


def compile_firmware(source: Path, host_files: Mapping[str, str], folder: Path, options: Sequence[str] = ()) -> Path:
    """A shared library of the source and the generated `host_files`, written in `folder`."""
    write_files(folder, {**host_files, _HOOKS.name: _HOOKS.read_text()})
    sources = [source.absolute(), *(name for name in host_files if name.endswith(".c"))]
    # Only a C++ compiler is sure to be there, and it must be told each file's language.
    command = ["c++", "-O1", "-shared", "-fPIC", "-I.", "-include", _HOOKS.name, *options]
    command += [word for each in sources for word in ("-x", "c", str(each))]
    run_tool("the C compiler", [*command, "-o", "firmware.so", "-lm"], folder, env=VERILATOR.get().env)
    return folder / "firmware.so"


def simulate_firmware(
    rtl: Rtl,
    library: Path,
    image: bytes,
    arguments: Sequence[str],
    *,
    spare_bytes: int,
    timing: MemoryTiming,
    seed: int,
    progress: Progress = quiet,
) -> str:
    """Returns what it printed. The `image` is written beside the `library`."""
    harness = {file.name: file.read_text() for file in (_HARNESS, _HOOKS)}
    program = build_board(rtl, "axi", harness, (), progress, linking=("-LDFLAGS", "-ldl"))
    write_files(library.parent, {"image.bin": image})
    progress("running the firmware")
    settings = map(str, (*astuple(timing), seed, _PATIENCE, "image.bin", spare_bytes))
    return run_tool("the firmware", [program, *settings, library, *arguments], library.parent, env=VERILATOR.get().env)
