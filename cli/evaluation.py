"""The command that scores a design's number formats."""

from pathlib import Path
from typing import Annotated

import typer

from .. import flows
from ..hw.designs import load_design
from .design_options import Design, Overrides
from .output import AsJson, show_result
from .progress import shown_progress


def evaluate(
    design: Design,
    overrides: Overrides = None,
    text: Annotated[Path | None, typer.Option(help="The text to score. [default: sampled from the model]")] = None,
    windows: Annotated[int | None, typer.Option(help="Windows of 256 tokens. [default: up to 16]")] = None,
    seed: Annotated[int, typer.Option(help="Decides sampled text, and weights that are not given.")] = 0,
    by_layer: Annotated[bool, typer.Option(help="Also find the layers that lose most.")] = True,
    as_json: AsJson = False,
) -> None:
    """Score a chip's number formats by perplexity, KL and top-1."""
    params = load_design(design, *overrides or ())
    with shown_progress() as progress:
        result = flows.evaluate(params, text=text, windows=windows, seed=seed, by_layer=by_layer, progress=progress)
    show_result(result, as_json)
