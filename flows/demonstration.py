"""The whole flow on the three units, a few tokens on a small chip, and a small sweep."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from ..hw.designs import CHIPS, PRESETS
from ..hw.params import UnitParams
from ..sim.case import CaseResult
from ..sim.runner import SIMULATORS, Simulator
from ..toolchain.cache import cached, digest, source_digest
from ..toolchain.process import run_together
from ..toolchain.progress import Progress, quiet
from .accuracy import Accuracy, measure_accuracy
from .checks import make_folder
from .decoding import RunResult, SequenceResult, run
from .generation import GenerateResult, generate
from .layer_costs import LayerCost
from .profile import Profile
from .sweeps.results import SweepResult
from .sweeps.sweeping import sweep
from .synthesis import SynthResult, synthesize
from .timed_runs import PhaseCost
from .tools import doctor
from .verification import VerifyResult, verify

# Icarus is far slower, so it runs just the cases that can show an X left over from power-up.
_CASE_FILTERS: dict[Simulator, str] = {"verilator": "", "icarus": "reset"}
SMALL_CHIP = CHIPS["nano-lite"].replace(attnres_lanes=1, vector_lanes=4)
SWEPT = ("mac.cols=2..32x2", "vector.lanes=16,32", "kda.lanes=4,32", "attnres.lanes=2,16", "weights.kept_kib=0,all")
PROMPT, GENERATED = (3, 14, 159), 3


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
    """Generates, verifies and synthesizes each preset unit, decodes on a small chip, and sweeps larger ones.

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
    def decode() -> dict[str, Any]:
        result = run(SMALL_CHIP, tokens=PROMPT, generate=GENERATED, progress=progress)
        kept = {name: value for name, value in vars(result).items() if name not in ("design", "sequences")}
        return kept | {"logits": result.logits.tolist()}

    code = source_digest("hw", "networks", "compiler", "models", "rtl_gen", "sim", "flows")
    kept = cached(
        "decoded", digest(str(SMALL_CHIP), SIMULATORS["verilator"].get().version, code), dict[str, Any], decode
    )
    sequence = SequenceResult(tuple(kept["inputs"]), tuple(kept["argmaxes"]), np.array(kept["logits"]))
    rebuilt = {
        **vars(sequence),
        "sequences": (sequence,),
        "profile": TypeAdapter(Profile | None).validate_python(kept["profile"]),
        "layers": TypeAdapter(tuple[LayerCost, ...]).validate_python(kept["layers"]),
        **{name: TypeAdapter(PhaseCost | None).validate_python(kept[name]) for name in ("prefill", "decode")},
    }
    return RunResult(design=SMALL_CHIP, **kept | rebuilt)


def _measure_once(design: UnitParams) -> tuple[Accuracy, ...]:
    key = digest(str(design), source_digest("hw", "networks", "compiler", "models", "flows"))
    return cached("accuracy", key, tuple[Accuracy, ...], partial(measure_accuracy, design))
