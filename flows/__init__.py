"""Whole jobs, each returning a typed result."""

from .compilation import CompileResult, compile_model
from .decoding import RunResult, run
from .demonstration import DemoResult, demo
from .generation import GenerateResult, generate
from .seeded_checkpoints import CheckpointResult, write_checkpoint
from .synthesis import SynthResult, synthesize
from .tools import DoctorResult, doctor
from .verification import VerifyResult, open_model, verify

__all__ = [
    "CheckpointResult",
    "CompileResult",
    "DemoResult",
    "DoctorResult",
    "GenerateResult",
    "RunResult",
    "SynthResult",
    "VerifyResult",
    "compile_model",
    "demo",
    "doctor",
    "generate",
    "open_model",
    "run",
    "synthesize",
    "verify",
    "write_checkpoint",
]
