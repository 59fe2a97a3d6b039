"""Verilog that a user has edited, in the form that the benches take."""

from dataclasses import replace
from pathlib import Path

from ..hw.rtl import Rtl, RtlModule
from ..toolchain.cache import scratch_folder
from ..toolchain.process import run_tool
from ..toolchain.programs import VERILATOR, Program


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
            run_tool(simulator.name, [simulator.path, "-g2012", "-E", "-o", whole, "-f", listed], folder, env=env)
            text = whole.read_text(errors="replace")
    return Rtl((replace(top, verilog=text, children=(), instances=()),), is_generated=False)
