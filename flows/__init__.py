"""Whole jobs, each returning a typed result."""

from typing import TYPE_CHECKING

from ..toolchain.exports import on_first_use

if TYPE_CHECKING:
    from .chips.seeded_checkpoints import CheckpointResult, write_checkpoint
    from .cost_fitting import CostFitResult, fit_costs
    from .demonstration import DemoResult, demo
    from .generation.generating import GenerateResult, generate
    from .placement import LayoutResult, layout
    from .prediction import PredictResult, predict
    from .runs.compilation import CompileResult, compile_model
    from .runs.decoding import run
    from .runs.evaluation import EvaluateResult, evaluate
    from .runs.firmware import run_firmware
    from .runs.results import RunResult
    from .sweeps.results import SweepResult
    from .sweeps.sweeping import sweep
    from .synthesis import SynthResult, synthesize
    from .systems.calibration import CalibrateResult, calibrate
    from .systems.estimation import EstimateResult, estimate
    from .systems.inspection import InspectResult, inspect
    from .systems.planning import PlanResult, plan
    from .systems.scores import SystemScore, score_systems
    from .tools import DoctorResult, doctor
    from .verification import VerifyResult, open_model, verify

__getattr__, __dir__ = on_first_use(
    __name__,
    {
        "runs.compilation": ("CompileResult", "compile_model"),
        "cost_fitting": ("CostFitResult", "fit_costs"),
        "runs.decoding": ("run",),
        "runs.results": ("RunResult",),
        "demonstration": ("DemoResult", "demo"),
        "runs.evaluation": ("EvaluateResult", "evaluate"),
        "runs.firmware": ("run_firmware",),
        "generation.generating": ("GenerateResult", "generate"),
        "placement": ("LayoutResult", "layout"),
        "prediction": ("PredictResult", "predict"),
        "chips.seeded_checkpoints": ("CheckpointResult", "write_checkpoint"),
        "sweeps.results": ("SweepResult",),
        "sweeps.sweeping": ("sweep",),
        "synthesis": ("SynthResult", "synthesize"),
        "systems.calibration": ("CalibrateResult", "calibrate"),
        "systems.estimation": ("EstimateResult", "estimate"),
        "systems.inspection": ("InspectResult", "inspect"),
        "systems.planning": ("PlanResult", "plan"),
        "systems.scores": ("SystemScore", "score_systems"),
        "tools": ("DoctorResult", "doctor"),
        "verification": ("VerifyResult", "open_model", "verify"),
    },
)

__all__ = [
    "CalibrateResult",
    "CheckpointResult",
    "CompileResult",
    "CostFitResult",
    "DemoResult",
    "DoctorResult",
    "EstimateResult",
    "EvaluateResult",
    "GenerateResult",
    "InspectResult",
    "LayoutResult",
    "PlanResult",
    "PredictResult",
    "RunResult",
    "SweepResult",
    "SynthResult",
    "SystemScore",
    "VerifyResult",
    "calibrate",
    "compile_model",
    "demo",
    "doctor",
    "estimate",
    "evaluate",
    "fit_costs",
    "generate",
    "inspect",
    "layout",
    "open_model",
    "plan",
    "predict",
    "run",
    "run_firmware",
    "score_systems",
    "sweep",
    "synthesize",
    "verify",
    "write_checkpoint",
]
