"""Prints any result in a terminal."""

from importlib import import_module
from typing import TYPE_CHECKING

from .. import flows
from .tables import print_parts

if TYPE_CHECKING:
    Result = (
        flows.CalibrateResult
        | flows.CheckpointResult
        | flows.CompileResult
        | flows.CostFitResult
        | flows.DemoResult
        | flows.DoctorResult
        | flows.EstimateResult
        | flows.EvaluateResult
        | flows.GenerateResult
        | flows.InspectResult
        | flows.LayoutResult
        | flows.PlanResult
        | flows.PredictResult
        | flows.RunResult
        | flows.SweepResult
        | flows.SynthResult
        | flows.VerifyResult
    )

# The module and the function that show each kind of result. They load on first use, as their flows do.
_PARTS = {
    "CalibrateResult": ("calibration", "calibrate_parts"),
    "CheckpointResult": ("compilation", "checkpoint_parts"),
    "CompileResult": ("compilation", "compile_parts"),
    "CostFitResult": ("prediction", "cost_fit_parts"),
    "DemoResult": ("demonstration", "demo_parts"),
    "DoctorResult": ("tools", "doctor_parts"),
    "EstimateResult": ("estimation", "estimate_parts"),
    "EvaluateResult": ("evaluation", "evaluation_parts"),
    "GenerateResult": ("generation", "generate_parts"),
    "InspectResult": ("inspection", "inspect_parts"),
    "LayoutResult": ("layout", "layout_parts"),
    "PlanResult": ("plans", "plan_parts"),
    "PredictResult": ("prediction", "prediction_parts"),
    "RunResult": ("runs", "run_parts"),
    "SweepResult": ("sweeps", "sweep_parts"),
    "SynthResult": ("synthesis", "synth_parts"),
    "VerifyResult": ("verification", "verify_parts"),
}


def print_result(result: "Result", *, profile: bool = False, assumptions: bool = False) -> None:
    """Prints what the result's command does.

    With `profile`, a simulated or modelled run also shows where its cycles went. With `assumptions`, an estimate or a
    plan also shows each figure that it rests on.
    """
    if profile and isinstance(result, flows.RunResult | flows.PredictResult) and result.profile:
        from .profile import profile_parts

        print_parts(profile_parts(result.profile))
    module, function = _PARTS[type(result).__name__]
    print_parts(getattr(import_module(f".{module}", __package__), function)(result))
    if assumptions and isinstance(result, flows.EstimateResult | flows.PlanResult):
        from .trust import assumption_parts

        print_parts(assumption_parts(result))
