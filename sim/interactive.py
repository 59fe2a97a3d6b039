"""Builds a design as a pyverilator model."""

import shutil
import sys
from importlib.metadata import version
from pathlib import Path

from ..hw.rtl import Rtl
from ..toolchain.cache import cached_folder, digest, scratch_folder
from ..toolchain.process import run_tool
from ..toolchain.programs import Program
from .verilator import KEEP_MODULES_SHARED, make, write_sources

# pyverilator looks for Verilator on PATH and prints as it works, so its first step runs in a process of its own.
_TRANSLATE = """\
import sys
from pyverilator import PyVerilator
PyVerilator.build(sys.argv[1], verilog_path=["."], build_dir=".", gen_only=True, args=sys.argv[2:], cargs="-std=c++17")
"""


def build_for_pyverilator(verilator: Program, rtl: Rtl) -> Path:
    """The shared library."""
    flavour, prefix = digest(_TRANSLATE, version("pyverilator-mm")), f"V{rtl.top.name}"

    def fill(result: Path) -> None:
        with scratch_folder() as folder:
            write_sources(rtl, folder)
            command = [sys.executable, "-c", _TRANSLATE, rtl.top.file_name, *KEEP_MODULES_SHARED]
            run_tool("pyverilator", command, folder, env=verilator.env)
            # The fetched compiler's C++ library is newer than the one that Python has already loaded.
            own_library = " -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL" if verilator.env else ""
            make(verilator, folder, prefix, flavour, f"LDFLAGS=-fPIC -shared{own_library}")
            shutil.copy(folder / prefix, result / "model.so")

    return cached_folder("pyverilator", digest(rtl.files, flavour, verilator.version), fill) / "model.so"
