"""The whole flow on the three units."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..hw.designs import PRESETS
from ..hw.params import UnitParams
from ..sim.case import CaseResult
from ..sim.runner import SIMULATORS, Simulator
from ..toolchain.cache import cached, digest, source_digest
from ..toolchain.process import run_together
from ..toolchain.progress import Progress, quiet
from .accuracy import Accuracy, measure_accuracy
from .checks import make_folder
from .generation import GenerateResult, generate
from .synthesis import SynthResult, synthesize
from .tools import doctor
from .verification import VerifyResult, verify

# Icarus is far slower, so it runs just the cases that can show an X left over from power-up.
_CASE_FILTERS: dict[Simulator, str] = {"verilator": "", "icarus": "reset"}


@dataclass(frozen=True)
class UnitDemo:
    generated: GenerateResult
    verified: tuple[VerifyResult, ...]
    accuracy: tuple[Accuracy, ...]
    synthesized: SynthResult


@dataclass(frozen=True)
class DemoResult:
    passed: bool
    folder: Path
    units: tuple[UnitDemo, ...]
    tools: dict[str, str]


def demo(folder: str | os.PathLike[str] = "build/demo", *, progress: Progress = quiet) -> DemoResult:
    """Generates, verifies and synthesizes each preset unit. Results are reused until the code or a tool changes."""
    target = make_folder(Path(folder))
    tools = doctor(install=True, progress=progress).tools
    units = [PRESETS[name] for name in ("mac", "kda", "attnres")]
    generated = [generate(unit, target / unit.kind, top=unit.kind, progress=progress) for unit in units]
    jobs: list[Any] = [partial(synthesize, unit, progress=progress) for unit in units]
    jobs += [partial(_verify_once, unit, simulator, progress) for unit in units for simulator in _CASE_FILTERS]
    results = run_together(jobs)
    synthesized, verified = results[: len(units)], results[len(units) :]
    return DemoResult(
        passed=all(result.passed for result in verified),
        folder=target,
        units=tuple(
            UnitDemo(
                files,
                tuple(result for result in verified if result.design == unit),
                _measure_once(unit),
                gates,
            )
            for unit, files, gates in zip(units, generated, synthesized, strict=True)
        ),
        tools={name: tool.version for name, tool in tools.items() if tool.version},
    )


def _verify_once(design: UnitParams, simulator: Simulator, progress: Progress) -> VerifyResult:
    def run() -> tuple[CaseResult, ...]:
        return verify(design, simulator=simulator, only=_CASE_FILTERS[simulator], progress=progress).cases

    code = source_digest("hw", "models", "rtl_gen", "sim", "flows")
    cases = cached(
        "verified",
        digest(str(design), simulator, SIMULATORS[simulator].get().version, code),
        tuple[CaseResult, ...],
        run,
    )
    return VerifyResult.of(design, simulator, 0, cases)


def _measure_once(design: UnitParams) -> tuple[Accuracy, ...]:
    key = digest(str(design), source_digest("hw", "models", "flows"))
    return cached("accuracy", key, tuple[Accuracy, ...], partial(measure_accuracy, design))
