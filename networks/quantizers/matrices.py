"""Chooses a format for each of a network's matrices, and rounds them all."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self, get_args

import numpy as np

from ...hw.core.chip import MATRIX_KINDS, ChipParams, Rounding
from ...hw.formats.blocks import Floats, Ints
from ...hw.formats.mx import SCALE_BITS, MxBlocks
from ...hw.formats.weights import CODE_BITS, GROUP_SIZES, INT_SCALE_BITS, Weights
from ...inputs.errors import InputError
from ...inputs.messages import show, suggest
from ..census import DENSE, HEAD, LATENT, ROUTED, ROUTERS, SHARED
from ..description import Network
from ..k3_workload import K3Workload
from ..layers.spec import Use
from .calibration import input_moments
from .feedback import Feedback
from .grids import covering_grid, searched_grid

# The bits of each format's integer codes.
FORMATS = {"int16": 16, "int8": 8, "int4": 4, "mxfp4": None}
# The kind of each part's matrices. All others are attention's.
_KINDS = {HEAD: "head", ROUTERS: "routers", ROUTED: "experts", DENSE: "blocks", SHARED: "blocks", LATENT: "blocks"}
# Rounding takes many times a matrix's size in memory, so a large one goes in parts of about so many weights.
_WEIGHTS_AT_ONCE = 1 << 20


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
        for what, value, known in (
            ("rounding", self.rounding, get_args(Rounding)),
            *(("kind of matrix", each, MATRIX_KINDS) for each in self.kinds),
            *(("format", each, FORMATS) for each in (self.dense, *self.kinds.values())),
        ):
            if value not in known:
                raise InputError(f"there is no {what} {show(value)}; {suggest(str(value), known)}")
        if self.group not in GROUP_SIZES:
            raise InputError(f"a group of {show(self.group)} weights is not supported; choose 32, 64 or 128")

    @classmethod
    def of(cls, design: ChipParams, *, packed_experts: bool) -> Self:
        """With `packed_experts`, the checkpoint's routed experts are MXFP4, and stay so unless the design says not."""
        kinds = ({"experts": "mxfp4"} if packed_experts else {}) | design.kind_formats
        return cls(dense=design.dense, group=design.dense_group, rounding=design.dense_rounding, kinds=kinds)

    def format_of(self, part: str) -> str:
        """Gives the format of the matrices whose role has this part."""
        return self.kinds.get(_KINDS.get(part, "attention"), self.dense)


@dataclass(frozen=True)
class Quantized(Mapping[str, Floats]):
    """A model's parameters, with its matrices rounded. `matrices` are as a chip holds them.

    One that it holds transposed is `[heads × latent, content]`. Experts that keep their MXFP4 codes are not among them.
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
        is_transposed = self.network.role_of(name).use == Use.TRANSPOSED
        return _transposed(values, self.network.spec_of(name).heads) if is_transposed else values

    def stored(self, name: str) -> Weights:
        """Any matrix, as a chip holds it."""
        weights = self.matrices.get(name) or self.workload.tensors[name]
        assert not isinstance(weights, np.ndarray)
        return weights

    @property
    def dense_bits_per_weight(self) -> float:
        """Over the matrices outside the routed experts, with their scales and a byte for each zero point."""
        dense = [weights for name, weights in self.matrices.items() if self.network.role_of(name).part != ROUTED]
        return sum(map(_stored_bits, dense)) / sum(weights.codes.size for weights in dense)


def quantize_network(
    network: Network, workload: K3Workload, formats: WeightFormats, calibration: Ints | None = None
) -> Quantized:
    """`calibration` is the `[window, position]` ids that calibrated rounding needs."""
    moments = {} if calibration is None else input_moments(network, workload.parameters(), calibration)
    matrices, keeps_experts = {}, formats.kinds.get("experts", "mxfp4") == "mxfp4"
    for name, shape, role in network.tensors():
        is_kept = keeps_experts and role.part == ROUTED and isinstance(workload.tensors[name], MxBlocks)
        if role.is_matrix(shape) and not is_kept:
            matrix, seen = workload.values(name), moments.pop(name, None)
            if role.use == Use.TRANSPOSED:
                matrix, seen = _transposed(matrix, network.spec_of(name).heads), None
            matrices[name] = quantize_matrix(name, role.part, matrix, formats, seen)
    return Quantized(network, workload, matrices)


def quantize_matrix(
    name: str, part: str, matrix: Floats, formats: WeightFormats, moments: np.ndarray | None = None
) -> Weights:
    """Without the `moments` of its inputs, calibrated rounding is only searched."""
    bits = FORMATS[formats.format_of(part)]
    feedback = None if moments is None else Feedback(moments.astype(np.float64))

    def rounded(rows: Floats) -> Weights:
        if formats.rounding == "nearest":
            grid = covering_grid(name, rows, bits, formats.group)
        else:
            grid = searched_grid(name, rows, bits, formats.group, feedback.squares if feedback else 1)
        return grid.weights(feedback.codes(rows, grid) if feedback else grid.codes(rows, grid.groups(rows.shape[1])))

    count = max(1, _WEIGHTS_AT_ONCE // matrix.shape[1])
    parts = [rounded(matrix[first : first + count]) for first in range(0, len(matrix), count)]
    arrays = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
    return replace(parts[0], **{name: np.concatenate([getattr(each, name) for each in parts]) for name in arrays})


def _transposed(matrix: Floats, heads: int) -> Floats:
    return matrix.reshape(heads, -1, matrix.shape[1]).swapaxes(1, 2).reshape(-1, len(matrix) // heads)


def _stored_bits(weights: Weights) -> int:
    if isinstance(weights, MxBlocks):
        return weights.element.bits * weights.codes.size + SCALE_BITS * weights.scales.size
    return weights.bits * weights.codes.size + (INT_SCALE_BITS + 8 * (weights.bits == CODE_BITS)) * weights.scales.size
