"""What a design's number formats cost in the quality of a model's predictions."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...compiler.images.job import Request
from ...hw.core.chip import ChipParams
from ...hw.designs import DesignSource
from ...hw.formats.blocks import Floats
from ...hw.formats.floats import LOGIT_POINT
from ...inputs.errors import InputError
from ...inputs.messages import show
from ...networks.quality import WINDOW, LayerLoss, Quality, compare, float_logits, layer_losses
from ...toolchain.progress import Progress, quiet
from ..checks import check_seed, load_chip
from ..chips.checkpoint_model import K3Model
from ..chips.model_files import open_k3
from ..chips.run_plans import FilePath, Target
from ..chips.texts import MAX_WINDOWS, USUAL_WINDOWS, file_windows, own_windows, share_a_passage, window_length
from .run_warnings import design_warnings, saturation_warnings
from .runner import run_exactly

# These change no bit of a logit, and the exact model is quickest with many tokens and heads in an instruction.
_QUICK_CHOICES = {
    "step_tokens": WINDOW,
    "step_sequences": 1,
    "mac_batch": 64,
    "cache_positions": WINDOW,
    "program": "auto",
    "state_kept_kib": 0,
    "weights_kept_kib": 0,
    "port_address_bits": 48,
}
_RANDOM_WEIGHTS = "The weights are random, so these figures say little of a trained model; try model=k3-tales."


@dataclass(frozen=True, kw_only=True)
class EvaluateResult(Quality):
    """The design's exact model against the float reference. Without a `text`, the float model sampled its own.

    `dense_bits_per_weight` counts scales, zero points, routers and the head, but no embedding and no routed expert.
    `layers` are from the first window, with those that lose most first.
    """

    design: ChipParams
    text: Path | None
    windows: int
    dense_bits_per_weight: float
    layers: tuple[LayerLoss, ...]
    warnings: tuple[str, ...]


def evaluate(
    design: DesignSource,
    *,
    text: FilePath | None = None,
    windows: int | None = None,
    seed: int = 0,
    by_layer: bool = True,
    progress: Progress = quiet,
) -> EvaluateResult:
    """Scores a file of `text` in `windows` of 256 tokens, end to end, each from an empty state; by default up to 16.

    The seed decides the text if there is no file, and the weights of a model that has none. Finding the losses
    `by_layer` takes a pass of the float model for each.
    """
    params, seed = load_chip(design, "runs a model"), check_seed(seed)
    if windows is not None and not (isinstance(windows, int | np.integer) and 1 <= windows <= MAX_WINDOWS):
        raise InputError(f"cannot score {show(windows)} windows; choose a whole number from 1 to {MAX_WINDOWS:,}")
    model, file = _open_checkpoint(params.model), None if text is None else Path(text)
    network, target = model.network, Target(params.replace(**_QUICK_CHOICES), model=model)
    if window_length(network) < 2:
        raise InputError(f"{params.model} takes one position, so it predicts no token of a text; give another model")
    scored = None if file is None else file_windows(network, model.tokenizer(), file, windows, USUAL_WINDOWS)
    calibration = model.given_calibration(params)
    if scored is not None and calibration is not None and share_a_passage(scored, calibration):
        raise InputError(
            f"{params.calibration_file} holds a passage of {file}, so the score would be too good; "
            "give dense.calibration another text, or leave it out"
        )
    progress("reading the weights")
    loaded = model.load(None, seed, 1)
    if scored is None:
        progress("sampling text from the float model")
        scored = own_windows(network, loaded.weights, int(windows or USUAL_WINDOWS), seed)
    progress("compiling the model for the chip")
    compiled = target.compiled
    progress("calibrating the weights" if params.dense_rounding == "calibrated" else "rounding the weights")
    weights = model.quantized(compiled.image, loaded)
    bits, fixed = weights.dense_bits_per_weight, model.segments_of(compiled, weights)
    del weights
    parameters, layers, numbers = loaded.parameters(), list[LayerLoss](), iter(range(1, len(scored) + 1))
    saturations = Counter[str]()

    def exact_logits(ids: list[int]) -> Floats:
        progress(f"scoring window {next(numbers)} of {len(scored)}")
        exact = run_exactly(compiled, fixed, model.job(compiled, loaded, [Request(tuple(ids))]))
        saturations.update(exact.saturations)
        logits = np.ldexp(exact.sequences[0].logits, -LOGIT_POINT)
        if by_layer and not layers:
            outputs = np.array([exact.outputs[0, position] for position in range(len(ids))])
            del exact
            layers.extend(layer_losses(network, parameters, ids, outputs, logits))
        return logits

    quality = compare(exact_logits, float_logits(network, parameters), scored)
    return EvaluateResult(
        **vars(quality),
        design=params,
        text=file,
        windows=len(scored),
        dense_bits_per_weight=bits,
        layers=tuple(layers),
        warnings=(
            *model.warnings,
            *design_warnings(params),
            *saturation_warnings(saturations),
            *[_RANDOM_WEIGHTS] * (model.checkpoint is None),
        ),
    )


def _open_checkpoint(name: str) -> K3Model:
    if not (model := open_k3(name)):
        raise InputError(
            f"{name} is no checkpoint, and a nano image has no wider weights to compare with; "
            "try k3-mini model=k3-tales"
        )
    return model
