"""Whole jobs, each returning a typed result."""

from .demonstration import DemoResult, demo
from .generation import GenerateResult, generate
from .synthesis import SynthResult, synthesize
from .tools import DoctorResult, doctor
from .verification import VerifyResult, open_model, verify

__all__ = [
    "DemoResult",
    "DoctorResult",
    "GenerateResult",
    "SynthResult",
    "VerifyResult",
    "demo",
    "doctor",
    "generate",
    "open_model",
    "synthesize",
    "verify",
]
