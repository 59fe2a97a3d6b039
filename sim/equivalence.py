"""Proves with Yosys and its ABC that a planted fault changes nothing."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from ..hw.rtl import Port, Rtl, RtlModule
from ..hw.streams import Stream
from ..toolchain.cache import scratch_folder
from ..toolchain.process import run_tool
from ..toolchain.programs import NATIVE_YOSYS
from .miter import SUSPECT, miter
from .mutation import Fault, with_fault
from .verilator import write_sources

SOLVER_SECONDS = 60
# Keeps only the registers that seem to matter, so a proof holds but a counterexample may not.
_ON_AN_ABSTRACTION = f"scorr; dc2; &get; &trim; &gla -T 10; &gla_derive; &put; pdr -T {SOLVER_SECONDS}"
_SOLVERS = (
    "iprove",  # answers only if no register is left in the miter
    "pdr -F 16 -T 10",
    # Counters put some states far from reset, and decision diagrams get there much sooner than SAT does.
    f"scorr; dc2; &get; &trim -o; &reachy -T {SOLVER_SECONDS}",
    _ON_AN_ABSTRACTION,
)
_TO_GATES = ("techmap", "opt_expr", "opt_clean -purge", "aigmap")

Proof = Literal["same logic", "same behaviour"]


def prove_harmless(rtl: Rtl, streams: Sequence[Stream], fault: Fault) -> Proof | None:
    """The proof that succeeded, if one did. Both hold from any power-up state, for any number of cycles."""
    module = next(module for module in rtl.modules if module.name == fault.module)
    if _has_same_logic(rtl, fault):
        return "same logic"
    return "same behaviour" if _has_state(module) and _has_same_behaviour(rtl, streams, fault) else None


def _has_same_logic(rtl: Rtl, fault: Fault) -> bool:
    """Whatever the module's inputs, registers and children hold, it drives and loads the same values."""
    with scratch_folder() as folder:
        for side, design in _sides(rtl, fault).items():
            script = _cut_open(design, fault.module, {fault.module}, folder / side)
            _yosys([*script, *_TO_GATES, f"write_aiger -symbols {side}.aig"], folder)
        return "Networks are equivalent" in _abc(f"cec -T {SOLVER_SECONDS} good.aig bad.aig", folder)


def _has_same_behaviour(rtl: Rtl, streams: Sequence[Stream], fault: Fault) -> bool:
    """In any state that the unit can reach, the register that the fault loads is right whenever it is used."""
    register = fault.expression.register
    marking = [f"cd {fault.module}", f"rename {register}$dff {SUSPECT}", "cd"] if register else []
    opened = {each.name for each in rtl.modules if _has_state(each) and not each.macro_bits}
    with scratch_folder() as folder:
        for side, design in _sides(rtl, fault).items():
            script = _cut_open(design, rtl.top.name, opened, folder / side, marking)
            keep = [f"rename {rtl.top.name} {side}", f"select {side}", f"write_rtlil -selected {side}.il"]
            _yosys([*script, *keep, f"blackbox {side}", "write_json ports.json"], folder)
        found = json.loads((folder / "ports.json").read_text())["modules"]["bad"]["ports"]
        ports = [Port(name, port["direction"], len(port["bits"])) for name, port in found.items()]
        ways = (False, True) if register else (False,)
        return any(_never_differs(miter(ports, streams, keeps_wrong_values=keeps), folder) for keeps in ways)


def _never_differs(verilog: str, folder: Path) -> bool:
    (folder / "miter.v").write_text(verilog)
    script = ["read_rtlil good.il", "read_rtlil bad.il", "read_verilog miter.v", "hierarchy -top miter", "proc"]
    script += ["flatten", "opt_merge", "opt_expr", "opt_clean", *_TO_GATES, "write_aiger -zinit miter.aig"]
    _yosys(script, folder)
    for solver in _SOLVERS:
        verdict = _abc(f"read miter.aig; scleanup; {solver}", folder)
        if "was asserted" in verdict:
            return False
        if any(words in verdict for words in ("UNSATISFIABLE", "Property proved", "proved unreachable")):
            return True
    return False


def _sides(rtl: Rtl, fault: Fault) -> dict[str, Rtl]:
    return {"good": rtl, "bad": with_fault(rtl, fault)}


def _has_state(module: RtlModule) -> bool:
    return any(port.name == "clk" for port in module.ports)


def _cut_open(rtl: Rtl, top: str, opened: Collection[str], folder: Path, marking: Sequence[str] = ()) -> list[str]:
    """Flattens the `opened` modules. Each pin of a register, or of any other module, becomes a port `CELL.PIN`."""
    folder.mkdir()
    write_sources(rtl, folder)
    closed = [module.name for module in rtl.modules if module.name not in opened]
    return [
        *(f"read_verilog {'-lib' * (each.name in closed)} {folder.name}/{each.file_name}" for each in rtl.modules),
        f"hierarchy -top {top}",
        "proc -noopt",
        "rename -wire t:$dff",
        *marking,
        "flatten -noscopeinfo",
        f"expose -evert {' '.join(f't:{kind}' for kind in ('$dff', *closed))}",
    ]


def _yosys(script: Sequence[str], folder: Path) -> None:
    NATIVE_YOSYS.get().run(["-q", "-p", "; ".join(script)], folder)


def _abc(commands: str, folder: Path) -> str:
    return run_tool("ABC", [NATIVE_YOSYS.get().path.with_name("yosys-abc"), "-c", commands], folder)
