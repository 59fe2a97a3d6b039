"""Which outside tools are here, and getting those that are not."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..toolchain.cache import cache_root
from ..toolchain.openroad import OPENROAD
from ..toolchain.process import run_together
from ..toolchain.programs import ICARUS, NANGATE45_LIBERTY, NATIVE_YOSYS, OPENSTA, VERILATOR, YOSYS, Tool
from ..toolchain.progress import Progress, quiet
from .synthesis.measurement import timing_tool

_PURPOSES: dict[Tool, str] = {
    YOSYS: "synthesis",
    VERILATOR: "simulation and lint",
    ICARUS: "four-state simulation",
    NANGATE45_LIBERTY: "the cell library",
    OPENSTA: "timing",
    NATIVE_YOSYS: "optional: faster synthesis, and timing without OpenSTA",
    OPENROAD: "optional: layout",
}


@dataclass(frozen=True)
class ToolStatus:
    """A missing tool has no path or version, and has `advice`."""

    purpose: str
    path: Path | None
    version: str | None
    advice: str | None


@dataclass(frozen=True)
class DoctorResult:
    tools: dict[str, ToolStatus]
    cache: Path


def doctor(*, install: bool = False, progress: Progress = quiet) -> DoctorResult:
    """Looks for each tool. With `install`, first fetches those that the default flows use."""
    if install:
        # The slowest to set up comes first, so that the others are fetched meanwhile.
        required = (YOSYS, VERILATOR, ICARUS, NANGATE45_LIBERTY)
        run_together([*(partial(tool.get, progress) for tool in required), partial(timing_tool, "auto", progress)])
    return DoctorResult({tool.name: _status(tool) for tool in _PURPOSES}, cache_root())


def _status(tool: Tool) -> ToolStatus:
    if found := tool.find():
        return ToolStatus(_PURPOSES[tool], found.path, found.version, None)
    advice = tool.advice if tool is OPENROAD else f"kpugen fetches it when it is first needed; or {tool.advice}"
    return ToolStatus(_PURPOSES[tool], None, None, advice)
