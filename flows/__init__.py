"""Whole jobs, each returning a typed result."""

from .compilation import CompileResult, compile_model
from .cost_fitting import CostFitResult, fit_costs
from .decoding import RunResult, run
from .demonstration import DemoResult, demo
from .generation import GenerateResult, generate
from .prediction import PredictResult, predict
from .seeded_checkpoints import CheckpointResult, write_checkpoint
from .synthesis import SynthResult, synthesize
from .tools import DoctorResult, doctor
from .verification import VerifyResult, open_model, verify

__all__ = [
    "CheckpointResult",
    "CompileResult",
    "CostFitResult",
    "DemoResult",
    "DoctorResult",
    "GenerateResult",
    "PredictResult",
    "RunResult",
    "SynthResult",
    "VerifyResult",
    "compile_model",
    "demo",
    "doctor",
    "fit_costs",
    "generate",
    "open_model",
    "predict",
    "run",
    "synthesize",
    "verify",
    "write_checkpoint",
]
