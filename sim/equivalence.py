"""Proves with Yosys and its ABC that a planted fault changes nothing."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from ..hw.rtl import Port, Rtl, RtlModule
from ..hw.streams import Stream
from ..inputs.errors import ToolError
from ..toolchain.cache import scratch_folder
from ..toolchain.process import run_tool
from ..toolchain.programs import NATIVE_YOSYS
from .chip.hierarchy import design_under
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
# Refining has a limit in time and none in cycles, since a queue can take long to fill.
_REFINING_SECONDS = 15
# A chip's modules have thousands of registers, too many for `scorr` or decision diagrams.
_CHIP_SOLVERS = (*_SOLVERS[:2], f"&get; &gla -T {_REFINING_SECONDS}; &gla_derive; &put; pdr -T {SOLVER_SECONDS}")
# Of Verilog, in characters. Smaller blocks mostly steer data, and a proof must know that they ignore the rest.
_LARGEST_OPENED_BLOCK = 8000
_TO_GATES = ("techmap", "opt_expr", "opt_clean -purge", "aigmap")

Proof = Literal["same logic", "same behaviour"]


def prove_harmless(rtl: Rtl, streams: Sequence[Stream], fault: Fault) -> Proof | None:
    """The proof that succeeded, if one did. Both hold from any power-up state, for any number of cycles."""
    module = next(module for module in rtl.modules if module.name == fault.module)
    if _has_same_logic(rtl, fault):
        return "same logic"
    opened = {each.name for each in rtl.modules if _has_state(each) and not each.macro_bits}
    is_same = _has_state(module) and _has_same_behaviour(rtl, streams, fault, opened, _SOLVERS)
    return "same behaviour" if is_same else None


def prove_harmless_in_chip(rtl: Rtl, fault: Fault) -> Proof | None:
    """A chip is too large for most solvers, so this tries each module that holds the fault, from the inside out.

    All of that module's outputs must stay the same, whatever its inputs. The top is left out, since it has no `rst`.
    """
    if _has_same_logic(rtl, fault):
        return "same logic"
    small = {each.name for each in rtl.modules if len(each.verilog) < _LARGEST_OPENED_BLOCK and not each.instances}
    opened = {each.name for each in rtl.modules if (_has_state(each) or each.name in small) and not each.macro_bits}
    scopes = _enclosing(rtl, fault.module)[:-1] if fault.module in opened else []
    is_same = any(_has_same_behaviour(scope, (), fault, opened, _CHIP_SOLVERS) for scope in scopes)
    return "same behaviour" if is_same else None


def _enclosing(rtl: Rtl, name: str) -> list[Rtl]:
    """Each module with state that holds all the instances of the named one, as a design. The smallest is first."""
    scopes = []
    for scope in rtl.modules:
        outside = {rtl.top.name} - {scope.name}
        for module in reversed(rtl.modules):
            outside |= {child for _, child in module.instances if module.name in outside} - {scope.name}
        if name not in outside and _has_state(scope):
            scopes.append(design_under(rtl, scope.name))
    return scopes


def _has_same_logic(rtl: Rtl, fault: Fault) -> bool:
    """Whatever the module's inputs, registers and children hold, it drives and loads the same values."""
    with scratch_folder() as folder:
        for side, design in _sides(rtl, fault).items():
            script = _cut_open(design, fault.module, {fault.module}, folder / side)
            _yosys([*script, *_TO_GATES, f"write_aiger -symbols {side}.aig"], folder)
        return "Networks are equivalent" in _abc(f"cec -T {SOLVER_SECONDS} good.aig bad.aig", folder)


def _has_same_behaviour(
    rtl: Rtl, streams: Sequence[Stream], fault: Fault, opened: Collection[str], solvers: Sequence[str]
) -> bool:
    """In any state that the unit can reach, the register that the fault loads is right whenever it is used."""
    register = fault.expression.register
    marking = [f"cd {fault.module}", f"rename {register}$dff {SUSPECT}", "cd"] if register else []
    with scratch_folder() as folder:
        for side, design in _sides(rtl, fault).items():
            script = _cut_open(design, rtl.top.name, opened, folder / side, marking)
            keep = [f"rename {rtl.top.name} {side}", f"select {side}", f"write_rtlil -selected {side}.il"]
            _yosys([*script, *keep, f"blackbox {side}", "write_json ports.json"], folder)
        found = json.loads((folder / "ports.json").read_text())["modules"]["bad"]["ports"]
        ports = [Port(name, port["direction"], len(port["bits"])) for name, port in found.items()]
        ways = (False, True) if register else (False,)
        return any(_never_differs(miter(ports, streams, keeps_wrong_values=keeps), folder, solvers) for keeps in ways)


def _never_differs(verilog: str, folder: Path, solvers: Sequence[str]) -> bool:
    (folder / "miter.v").write_text(verilog)
    script = ["read_rtlil good.il", "read_rtlil bad.il", "read_verilog miter.v", "hierarchy -top miter", "proc"]
    script += ["flatten", "opt_merge", "opt_expr", "opt_clean", *_TO_GATES, "write_aiger -zinit miter.aig"]
    try:
        _yosys(script, folder)
    except ToolError as error:
        # A block's answer counts as following from all its inputs, so one that feeds itself seems to close a loop.
        if "combinational logic loop" not in str(error):
            raise
        return False
    for solver in solvers:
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
