"""Whole jobs, each returning a typed result."""

from .decoding import RunResult, run
from .demonstration import DemoResult, demo
from .generation import GenerateResult, generate
from .synthesis import SynthResult, synthesize
from .tools import DoctorResult, doctor
from .verification import VerifyResult, open_model, verify

__all__ = [
    "DemoResult",
    "DoctorResult",
    "GenerateResult",
    "RunResult",
    "SynthResult",
    "VerifyResult",
    "demo",
    "doctor",
    "generate",
    "open_model",
    "run",
    "synthesize",
    "verify",
]
