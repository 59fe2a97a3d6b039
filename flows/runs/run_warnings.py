"""Says where a chip's results leave the float reference's, which equality with its exact model does not show."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ...hw.core.chip import ChipParams
from ...hw.formats.blocks import Floats
from ...hw.formats.floats import LOGIT_POINT
from ...networks.description import Network, Parameters
from ...networks.reference.decoder import Decoder, cosine_gaps

# A chip writes its logits as 32-bit integers.
LARGEST_LOGIT = 2 ** (31 - LOGIT_POINT)
# Rounding alone may part two logits or two routers' scores that are this close, or move a row this far.
_TIED_LOGITS, _TIED_SCORES, _USUAL_GAP = 0.01, 1e-3, 1e-3


def design_warnings(design: ChipParams) -> Iterator[str]:
    """Warns of an unused calibration text. That is no error, since a sweep may try several roundings with one text."""
    if design.calibration_file and design.dense_rounding != "calibrated":
        yield f"{design.calibration_file} was not used; add dense.rounding=calibrated."


def accuracy_warnings(
    network: Network, parameters: Parameters, sequence: Sequence[int], logits: Floats, outputs: Floats, expected: Floats
) -> Iterator[str]:
    """`logits` are the chip's for the last positions of `sequence`, and `expected` the float reference's.

    `outputs` is the chip's `[position, layer, channel]` residual after each layer. It may lack positions.
    """
    chosen = np.take_along_axis(expected, logits.argmax(axis=1)[:, None], axis=1)[:, 0]
    wrong, gaps = expected.max(axis=1) - chosen > _TIED_LOGITS, cosine_gaps(logits, expected)
    if (largest := np.abs(expected).max()) >= LARGEST_LOGIT:
        yield f"The logits reach {largest:,.0f}, and a chip's saturate at ±{LARGEST_LOGIT:,}."
    if wrong.any():
        yield f"{wrong.sum():,} of {len(wrong):,} argmaxes differ from the float reference's."
    if gaps.max() > _USUAL_GAP:
        yield f"The logits are far from the float reference's: 1 - cos reaches {gaps.max():.2g}."
    if len(outputs) == len(logits) and (wrong.any() or gaps.max() > _USUAL_GAP):
        yield from _first_cause(network, parameters, sequence, outputs)


def saturation_warnings(counts: Counter[str]) -> Iterator[str]:
    if counts:
        times = "once, in" if counts.total() == 1 else f"{counts.total():,} times, first in"
        yield f"The chip's numbers saturated {times} {next(iter(counts))}."


def _first_cause(network: Network, parameters: Parameters, sequence: Sequence[int], outputs: Floats) -> Iterator[str]:
    """Finds the first position and layer whose output is far off."""
    decoder, first = Decoder(network, parameters), len(sequence) - len(outputs)
    for position, token in enumerate(sequence):
        decoder.step(token)
        if position < first:
            continue
        trace = decoder.trace
        wanted = np.array([trace[f"L{index}.out"] for index in range(len(network.layers))])
        if not (far := np.flatnonzero(cosine_gaps(outputs[position - first], wanted) > _USUAL_GAP)).size:
            continue
        name = f"L{far[0]}"
        place = f"Layer {name} is the first to differ, at position {position}"
        if (margin := _router_margin(trace, name)) < _TIED_SCORES:
            yield f"{place}. Its router is {margin:.0e} from a tie there, so the chip's experts likely differ."
        else:
            yield f"{place}. Either a value in it saturates, or a number format is too narrow for it."
        return


def _router_margin(trace: dict[str, np.ndarray], layer: str) -> float:
    """How far the last expert that was chosen is ahead of the next."""
    if f"{layer}.moe.ranking" not in trace:
        return np.inf
    ranked, chosen = [*np.sort(trace[f"{layer}.moe.ranking"])[::-1], -np.inf], trace[f"{layer}.moe.sel"].shape[1]
    return float(ranked[chosen - 1] - ranked[chosen])
