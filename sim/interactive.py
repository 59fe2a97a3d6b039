"""A design as a pyverilator model."""

import ctypes
import operator
import shutil
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pyverilator import PyVerilator
from pyverilator.pyverilator import Collection

from ..hw.rtl import Rtl
from ..inputs.errors import InputError, ToolError
from ..toolchain.cache import cached_folder, digest, scratch_folder
from ..toolchain.process import run_tool
from ..toolchain.programs import Program
from .verilator import FOR_USERS_VERILOG, KEEP_MODULES_SHARED, make, write_sources

# pyverilator looks for Verilator on PATH and prints as it works, so its first step runs in a process of its own.
_TRANSLATE = """\
import sys
from pyverilator import PyVerilator
PyVerilator.build(sys.argv[1], verilog_path=["."], build_dir=".", gen_only=True, args=sys.argv[2:], cargs="-std=c++17")
"""
# The compiler's C++ library may be newer than the one that Python has already loaded.
_OWN_LIBRARY = " -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL" if sys.platform == "linux" else ""


class Model(PyVerilator):
    """Refuses a value that is too wide for its port, which Verilator would take without masking it."""

    def __init__(self, library: Path) -> None:
        super().__init__(str(library))
        self.io = _Ports({name: self.io[name].signal for name in self.io})

    def __setitem__(self, signal_name: str, value: int) -> None:
        width = dict(self.inputs).get(signal_name)
        super().__setitem__(signal_name, _fitted(signal_name, width, value) if width else value)


class _Ports(Collection):
    def __setitem__(self, name: str, value: int) -> None:
        super().__setitem__(name, _fitted(name, self[name].signal.width, value) if name in self else value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            self[name] = value


def _fitted(port: str, width: int, value: int) -> int:
    """A negative value is taken in two's complement."""
    if not -(1 << width - 1) <= (number := operator.index(value)) < 1 << width:
        raise InputError(f"{port} has {width} bits, and the value needs more; give one that fits")
    return number % (1 << width)


def build_for_pyverilator(verilator: Program, rtl: Rtl) -> Path:
    """The shared library."""

    def fill(result: Path) -> None:
        with scratch_folder() as folder:
            write_sources(rtl, folder)
            command = [sys.executable, "-c", _TRANSLATE, rtl.top.file_name, *KEEP_MODULES_SHARED]
            command += [] if rtl.is_generated else [*FOR_USERS_VERILOG, "--top-module", rtl.top.name]
            run_tool("pyverilator", command, folder, env=verilator.env)
            library = make(verilator, folder, f"V{rtl.top.name}", f"LDFLAGS=-fPIC -shared{_OWN_LIBRARY}")
            shutil.copy(library, result / "model.so")
            try:
                ctypes.CDLL(str(library))
            except OSError as error:  # raised here, so that the build is not kept
                raise ToolError(f"Python cannot load what {verilator.path} built: {error}; take it off PATH") from None

    key = digest(rtl.files, _TRANSLATE, version("pyverilator-mm"), _OWN_LIBRARY, verilator.version, str(verilator.path))
    return cached_folder("pyverilator", key, fill) / "model.so"
