"""Builds the program that simulates one build of the core."""

from dataclasses import dataclass
from pathlib import Path

from ...hw.core.build import Build
from ...hw.core.instructions import ROW
from ...hw.core.scratchpad import SCRATCH_PORTS, Access
from ...hw.core.timeline import Activity
from ...hw.rtl import Rtl
from ...hw.streams import Bus
from ...toolchain.progress import Progress, quiet
from ..chip.board import build_board
from ..chip.hierarchy import engines_path, module_at

HARNESS = Path(__file__).with_name("harness.cpp")
# An odd number with well-mixed bits, for the checksums: 2^64 over the golden ratio.
SCRAMBLER = 0x9E3779B97F4A7C15
# The watchdog lets engines work for this many cycles without finishing any command.
LONGEST_COMMAND = 1 << 26


@dataclass(frozen=True)
class Simulator:
    build: Build
    program: Path


def build_simulator(build: Build, rtl: Rtl, bus: Bus = "native", progress: Progress = quiet) -> Simulator:
    """`rtl` is the Verilog of that build."""
    probes = [(module_at(rtl, *engines_path(bus), "control").name, signal) for signal in ("step", "dispatched")]
    entries = []
    for engine in build.engines:
        module = module_at(rtl, *engines_path(bus), engine.name.lower())
        starts = "permits" if build.latencies.leads[engine] else "commands"
        signals = [f"{starts}_valid", f"{starts}_ready", "finished", "activity"]
        port = SCRATCH_PORTS.get((engine, Access.WRITE))
        signals += [f"{port}_{pin}" for pin in ("valid", "ready", "address", "strobes", "data") if port]
        probes += [(module.name, signal) for signal in signals]
        entries.append(
            f'{{{engine.value}, "{engine.name.lower()}", "{starts}", ' + (f'"{port}"}}' if port else "nullptr}")
        )
    numbers = {
        "ROW": ROW,
        "ACTIVITIES": len(Activity),
        "WORKING": Activity.WORKING.value,
        "SCRAMBLER": f"{SCRAMBLER}u",
        "LONGEST_COMMAND": LONGEST_COMMAND,
    }
    header = "".join(f"#define {name} {value}\n" for name, value in numbers.items())
    header += "const struct { int number; const char *name, *start_port, *scratch_port; } ENGINES[] = "
    header += f"{{{', '.join(entries)}}};\n"
    files = {HARNESS.name: HARNESS.read_text(), "engines.h": header}
    return Simulator(build, build_board(rtl, bus, files, probes, progress))
