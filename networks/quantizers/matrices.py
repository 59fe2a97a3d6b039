"""Chooses a format for each of a network's matrices, and rounds them all."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...hw.formats.blocks import Floats, Ints
from ...hw.formats.mx import SCALE_BITS, MxBlocks
from ...hw.formats.weights import CODE_BITS, GROUP_SIZES, INT_SCALE_BITS, Weights
from ...inputs.errors import InputError
from ...inputs.messages import show, suggest
from ..description import Network
from ..k3_workload import K3Workload, is_routed
from .calibration import input_moments, sampled_calibration
from .feedback import round_with_feedback
from .grids import covering_grid, searched_grid

Rounding = Literal["nearest", "searched", "calibrated"]
ROUNDINGS = ("nearest", "searched", "calibrated")
# The bits of each format's integer codes.
FORMATS = {"int16": 16, "int8": 8, "int4": 4, "mxfp4": None}
KINDS = ("attention", "blocks", "routers", "experts", "head")


@dataclass(frozen=True, kw_only=True)
class WeightFormats:
    """A matrix takes the format that `kinds` gives its kind, or else `dense`. `group` inputs share an integer's scale.

    `nearest` rounding spans each group's range, `searched` clips it where that lessens the error, and `calibrated`
    also weighs each input by a calibration text and feeds the errors back.
    """

    dense: str = "int16"
    group: int = 128
    rounding: Rounding = "nearest"
    kinds: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        choices = [("rounding", self.rounding, ROUNDINGS), *(("kind of matrix", each, KINDS) for each in self.kinds)]
        for what, value, known in (
            *choices,
            *(("format", each, FORMATS) for each in (self.dense, *self.kinds.values())),
        ):
            if value not in known:
                raise InputError(f"there is no {what} {show(value)}; {suggest(str(value), known)}")
        if self.group not in GROUP_SIZES:
            raise InputError(f"a group of {show(self.group)} weights is not supported; choose 32, 64 or 128")

    def format_of(self, matrix: str) -> str:
        return self.kinds.get(kind_of(matrix), self.dense)


def kind_of(matrix: str) -> str:
    """`blocks` are dense ones, shared experts and the experts' latent projections."""
    if matrix == "head":
        return "head"
    if matrix.endswith(".moe.router"):
        return "routers"
    return "experts" if is_routed(matrix) else "blocks" if matrix.split(".")[1] in ("mlp", "moe") else "attention"


def is_turned(matrix: str) -> bool:
    """A chip applies MLA's key matrix to the queries, so it holds each head's part transposed."""
    return matrix.endswith(".mla.wk_c")


@dataclass(frozen=True)
class Quantized(Mapping[str, Floats]):
    """A model's parameters, with its matrices rounded. `matrices` are as a chip holds them.

    One that `is_turned` is `[heads × latent, content]`. Experts that came in MXFP4 are kept, and are not among them.
    """

    network: Network
    workload: K3Workload
    matrices: Mapping[str, Weights]

    def __iter__(self) -> Iterator[str]:
        return iter(self.workload.tensors)

    def __len__(self) -> int:
        return len(self.workload.tensors)

    def __getitem__(self, name: str) -> Floats:
        if name not in self.matrices:
            return self.workload.values(name)
        values = self.matrices[name].values()
        return _turned(values, self.network.spec_of(name).heads) if is_turned(name) else values

    @property
    def dense_bits_per_weight(self) -> float:
        """Over the matrices outside the routed experts, with their scales and a byte for each zero point."""
        dense = [weights for name, weights in self.matrices.items() if not is_routed(name)]
        return sum(map(_stored_bits, dense)) / sum(weights.codes.size for weights in dense)


def quantize_network(
    network: Network, workload: K3Workload, formats: WeightFormats, calibration: Ints | None = None
) -> Quantized:
    """`calibration` is `[window, position]` ids. By default it is text that the float model samples."""
    moments = {}
    if formats.rounding == "calibrated":
        parameters = workload.parameters()
        windows = sampled_calibration(network, parameters) if calibration is None else calibration
        moments = input_moments(network, parameters, windows)
    matrices = {}
    for name, shape in network.tensors():
        is_kept = is_routed(name) and isinstance(workload.tensors[name], MxBlocks)
        if len(shape) == 2 and name != "emb" and not name.endswith("conv") and not is_kept:
            matrix, seen = workload.values(name), moments.get(name)
            if is_turned(name):
                matrix, seen = _turned(matrix, network.spec_of(name).heads), None
            matrices[name] = quantize_matrix(name, matrix, formats, seen)
    return Quantized(network, workload, matrices)


def quantize_matrix(name: str, matrix: Floats, formats: WeightFormats, moments: np.ndarray | None = None) -> Weights:
    """Without the `moments` of its inputs, calibrated rounding is only searched."""
    bits = FORMATS[formats.format_of(name)]
    if formats.rounding == "nearest":
        grid = covering_grid(name, matrix, bits, formats.group)
    else:
        grid = searched_grid(name, matrix, bits, formats.group, 1 if moments is None else np.diag(moments))
    if moments is None:
        return grid.weights(grid.codes(matrix, grid.groups(matrix.shape[1])))
    return grid.weights(round_with_feedback(matrix, grid, moments.astype(np.float64)))


def _turned(matrix: Floats, heads: int) -> Floats:
    return matrix.reshape(heads, -1, matrix.shape[1]).swapaxes(1, 2).reshape(-1, len(matrix) // heads)


def _stored_bits(weights: Weights) -> int:
    if isinstance(weights, MxBlocks):
        return weights.element.bits * weights.codes.size + SCALE_BITS * weights.scales.size
    return weights.bits * weights.codes.size + (INT_SCALE_BITS + 8 * (weights.bits == CODE_BITS)) * weights.scales.size
