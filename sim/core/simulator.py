"""Builds the program that simulates one build of the core."""

from dataclasses import dataclass
from pathlib import Path

from ...hw.core.build import Build
from ...hw.core.instructions import ROW
from ...hw.core.scratchpad import SCRATCH_WRITES
from ...hw.core.timeline import Activity
from ...hw.params import Arithmetic
from ...hw.rtl import Rtl
from ...hw.streams import Bus
from ...toolchain.cache import cached, digest, source_digest
from ...toolchain.progress import Progress, quiet
from ..chip.board import build_board, child_module, chip_module

HARNESS = Path(__file__).with_name("harness.cpp")
# An odd number with well-mixed bits, for the checksums: 2^64 over the golden ratio.
SCRAMBLER = 0x9E3779B97F4A7C15
# The watchdog lets engines work for this many cycles without finishing any command.
LONGEST_COMMAND = 1 << 26


@dataclass(frozen=True)
class Simulator:
    build: Build
    program: Path


def core_rtl(build: Build, bus: Bus = "native", arithmetic: Arithmetic = "plain", progress: Progress = quiet) -> Rtl:
    def make() -> Rtl:
        # Amaranth is slow to load, and a cached build does not need it.
        from ...rtl_gen.core.top import build_core
        from ...rtl_gen.verilog.export import export

        progress("generating the core")
        return export(build_core(build, bus), "core", arithmetic=arithmetic)

    return cached("core-rtl", digest(repr(build), bus, arithmetic, source_digest("hw", "rtl_gen")), Rtl, make)


def build_simulator(build: Build, bus: Bus = "native", rtl: Rtl | None = None, progress: Progress = quiet) -> Simulator:
    """Without the `rtl` of this build, it takes that with plain arithmetic, which simulates fastest."""
    rtl = rtl or core_rtl(build, bus, progress=progress)
    inner = child_module(rtl, chip_module(rtl, bus), "engines")
    probes = [(child_module(rtl, inner, "control").name, signal) for signal in ("step", "dispatched")]
    entries = []
    for engine in build.engines:
        module = child_module(rtl, inner, engine.name.lower())
        signals = ["commands_valid", "commands_ready", "finished", "activity"]
        port = SCRATCH_WRITES.get(engine)
        signals += [f"{port}_{pin}" for pin in ("valid", "ready", "address", "strobes", "data") if port]
        probes += [(module.name, signal) for signal in signals]
        entries.append(f'{{{engine.value}, "{engine.name.lower()}", ' + (f'"{port}"}}' if port else "nullptr}"))
    numbers = {
        "ROW": ROW,
        "ACTIVITIES": len(Activity),
        "WORKING": Activity.WORKING.value,
        "SCRAMBLER": f"{SCRAMBLER}u",
        "LONGEST_COMMAND": LONGEST_COMMAND,
    }
    header = "".join(f"#define {name} {value}\n" for name, value in numbers.items())
    header += f"const struct {{ int number; const char *name, *scratch_port; }} ENGINES[] = {{{', '.join(entries)}}};\n"
    files = {HARNESS.name: HARNESS.read_text(), "engines.h": header}
    return Simulator(build, build_board(rtl, bus, files, probes, progress))
