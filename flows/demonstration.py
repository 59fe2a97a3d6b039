"""The whole flow on the three units, a sentence from a chip, and a small sweep."""

import os
import pickle
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..hw.designs import CHIPS, PRESETS
from ..hw.params import UnitParams
from ..sim.case import CaseResult
from ..sim.runner import SIMULATORS, Simulator
from ..toolchain.cache import cached, cached_folder, digest, source_digest
from ..toolchain.process import run_together
from ..toolchain.progress import Progress, quiet
from .accuracy import Accuracy, measure_accuracy
from .checks import make_folder
from .generation.generating import GenerateResult, generate
from .runs.decoding import run
from .runs.results import RunResult
from .sweeps.results import SweepResult
from .sweeps.sweeping import sweep
from .synthesis import SynthResult, synthesize
from .tools import doctor
from .verification import VerifyResult, verify

# Icarus is far slower, so it runs just the cases that can show an X left over from power-up.
_CASE_FILTERS: dict[Simulator, str] = {"verilator": "", "icarus": "reset"}
CHIP = CHIPS["k3-mini"].replace(model="k3-tales")
SWEPT = ("mac.cols=2..32x2", "vector.lanes=16,32", "kda.lanes=4,32", "attnres.lanes=2,16", "weights.kept_kib=0,all")
PROMPT, GENERATED = "The old man looked at her and said,", 20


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
    chip: RunResult
    sweep: SweepResult


def demo(folder: str | os.PathLike[str] = "build/demo", *, progress: Progress = quiet) -> DemoResult:
    """Generates, verifies and synthesizes each preset unit, continues a sentence on a chip, and sweeps others.

    Results are reused until the code or a tool changes.
    """
    target = make_folder(Path(folder))
    tools = doctor(install=True, progress=progress).tools
    units = [PRESETS[name] for name in ("mac", "kda", "attnres")]
    generated = [generate(unit, target / unit.kind, top=unit.kind, progress=progress) for unit in units]
    jobs: list[Any] = [partial(_decode_once, progress)]
    jobs += [partial(synthesize, unit, progress=progress) for unit in units]
    jobs += [partial(_verify_once, unit, simulator, progress) for unit in units for simulator in _CASE_FILTERS]
    decoded, *results = run_together(jobs)
    synthesized, verified = results[: len(units)], results[len(units) :]
    return DemoResult(
        passed=all(result.passed for result in (*verified, decoded)),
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
        chip=decoded,
        sweep=sweep("nano-lite", *SWEPT, name="Chips for nano-kpu's model", progress=progress),
    )


def _verify_once(design: UnitParams, simulator: Simulator, progress: Progress) -> VerifyResult:
    def simulate() -> tuple[CaseResult, ...]:
        return verify(design, simulator=simulator, only=_CASE_FILTERS[simulator], progress=progress).cases

    code = source_digest("hw", "networks", "compiler", "models", "rtl_gen", "sim", "flows")
    cases = cached(
        "verified",
        digest(str(design), simulator, SIMULATORS[simulator].get().version, code),
        tuple[CaseResult, ...],
        simulate,
    )
    return VerifyResult.of(design, simulator, 0, cases)


def _decode_once(progress: Progress) -> RunResult:
    def decode(folder: Path) -> None:
        result = run(CHIP, prompt=PROMPT, generate=GENERATED, progress=progress)
        (folder / "result.pickle").write_bytes(pickle.dumps(result))

    code = source_digest("hw", "networks", "compiler", "models", "rtl_gen", "sim", "flows")
    key = digest(str(CHIP), PROMPT, GENERATED, SIMULATORS["verilator"].get().version, code, version("pydantic"))
    return pickle.loads((cached_folder("decoded", key, decode) / "result.pickle").read_bytes())


def _measure_once(design: UnitParams) -> tuple[Accuracy, ...]:
    key = digest(str(design), source_digest("hw", "networks", "compiler", "models", "flows"))
    return cached("accuracy", key, tuple[Accuracy, ...], partial(measure_accuracy, design))
