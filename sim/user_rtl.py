"""Verilog that a user has edited, in the form that the benches take."""

import codecs
import os
import re
from dataclasses import replace
from pathlib import Path

from ..hw.rtl import Rtl, RtlModule
from ..inputs.errors import InputError
from ..toolchain.cache import scratch_folder
from ..toolchain.process import run_tool
from ..toolchain.programs import VERILATOR, Program

_NOT_CODE = re.compile(r'"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*.*?\*/', re.S)


def preprocessed(top: RtlModule, folder: Path, file_list: str, simulator: Program) -> Rtl:
    """All the listed files as one text, with their includes and macros expanded by the simulator that will run them.

    Paths in the text of the list start from `folder`. `top` has the name and the ports that the bench expects.
    """
    with scratch_folder() as scratch:
        env, whole = {**simulator.env, "TMPDIR": str(scratch)}, scratch / "whole.v"
        (listed := scratch / "files.f").write_text(file_list + "\n")
        if simulator.name == VERILATOR.name:
            # Warnings are turned off because they would be mixed into the text.
            options = ["-E", "-Wno-fatal", "-Wno-lint", "-Wno-style", "-Wno-REDEFMACRO", "--Mdir", scratch]
            text = run_tool(simulator.name, [simulator.path, *options, "-f", listed], folder, env=env)
        else:
            _check_unmarked(folder, file_list)
            command = [simulator.path, "-g2012", "-o", whole, "-f", listed]
            run_tool(simulator.name, [*command, "-E"], folder, env=env)
            text = whole.read_text(encoding="utf-8", errors="replace")
            # Icarus's text does not say which file a line is from, so errors are looked for in the files themselves.
            run_tool(simulator.name, [*command, "-t", "null", "-s", top.name], folder, env=env)
    _check_ports(top, text, folder)
    return Rtl((replace(top, verilog=text, children=(), instances=()),), is_generated=False)


def _check_unmarked(folder: Path, file_list: str) -> None:
    """Icarus stops reading at a byte order mark, and then reports something else."""
    for file in (folder / name for name in re.sub(r"(//|#).*", "", file_list).split()):
        if os.access(file, os.R_OK) and file.is_file():
            with file.open("rb") as content:
                if content.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
                    raise InputError(
                        f"{file} starts with a byte order mark, which Icarus cannot read; save it without one"
                    )


def _check_ports(top: RtlModule, text: str, folder: Path) -> None:
    """A bench finds signals by name, so an inner wire would pass for a port that was renamed or removed."""
    header = re.search(rf"\bmodule\s+{top.name}\b(?:\s*import\b[^;]*;)*([^;]*)", _NOT_CODE.sub(" ", text))
    if not header:
        raise InputError(f"the Verilog in {folder} has no module {top.name}; keep the top's name")
    names = set(re.findall(r"[\w$]+", header[1]))
    if missing := next((port.name for port in top.ports if port.name not in names), None):
        raise InputError(f"{top.name} in {folder} has no port {missing}; keep the top's ports as they were generated")
