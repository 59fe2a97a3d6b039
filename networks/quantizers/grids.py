"""The values that a matrix's codes can stand for, once each group of inputs has its scale."""

from dataclasses import dataclass, replace

import numpy as np

from ...hw.formats.blocks import Floats, Ints, split_blocks
from ...hw.formats.mx import FP4, MX_BLOCK, SCALE_BIAS, MxBlocks, quantize_mx
from ...hw.formats.weights import CODE_BITS, INT_SCALE_BITS, IntWeights, Weights
from ...inputs.errors import InputError

# A scale has this many more bits after its point than a code has in all, and so reaches weights of ±30. The point is
# fixed so that a chip's programs do not depend on its weights.
SCALE_POINT_PAST_BITS = 9
# The shares of a group's range that a search tries. Clipping its extremes leaves a finer step for the rest.
_SHARES = np.linspace(1, 0.6, 17)


@dataclass(frozen=True)
class Grid:
    """`steps` and `zeros` are `[output, group]`. MXFP4 has no `bits`, and its steps are powers of two."""

    bits: int | None
    group: int
    steps: Floats
    zeros: Floats

    def codes(self, values: Floats, groups: Ints | int) -> Ints:
        """The nearest codes. `groups` has the group of each column of `values`, or of its only one."""
        scaled = values / self.steps[:, groups]
        if not self.bits:
            return FP4.encode(scaled)
        return np.clip(np.rint(scaled) + self.zeros[:, groups], 0, (1 << self.bits) - 1).astype(np.int64)

    def values(self, codes: Ints, groups: Ints | int) -> Floats:
        return (codes - self.zeros[:, groups] if self.bits else FP4.values[codes]) * self.steps[:, groups]

    def weights(self, codes: Ints) -> Weights:
        # A whole model's codes are held at once, so they are kept narrow.
        narrow: np.ndarray = codes.astype(np.uint16 if self.bits == 16 else np.uint8)
        if not self.bits:
            return MxBlocks(FP4, narrow, np.log2(self.steps).astype(np.int64) + SCALE_BIAS)
        point = self.bits + SCALE_POINT_PAST_BITS
        scales, zeros = np.ldexp(self.steps, point).astype(np.int64), self.zeros.astype(np.int64)
        return IntWeights(narrow, scales, zeros, -point, self.group, self.bits)

    def groups(self, inputs: int) -> Ints:
        return np.arange(inputs) // self.group


def covering_grid(name: str, matrix: Floats, bits: int | None, group: int, share: float = 1) -> Grid:
    """Reaches a `share` of each group's extremes. Codes of over four bits are centred, and have no zero point."""
    if not bits:
        steps = np.ldexp(1.0, quantize_mx(matrix * share, FP4, "round-up").scales - SCALE_BIAS)
        return Grid(None, MX_BLOCK, steps, np.zeros_like(steps))
    groups, largest, middle = split_blocks(matrix, group), (1 << bits) - 1, 1 << (bits - 1)
    low, high = share * np.minimum(groups.min(axis=-1), 0), share * np.maximum(groups.max(axis=-1), 0)
    wanted = (high - low) / largest if bits == CODE_BITS else np.maximum(high, -low) / (middle - 1)
    scales = np.maximum(np.ceil(np.ldexp(wanted, point := bits + SCALE_POINT_PAST_BITS)), 1)
    if scales.max() >= 1 << (INT_SCALE_BITS - 1):
        raise InputError(
            f"{name} holds a weight of size {np.abs(matrix).max():g}, past an integer format's 30; choose dense=mxfp4"
        )
    steps = np.ldexp(scales, -point)
    zeros = np.minimum(np.rint(-low / steps), largest) if bits == CODE_BITS else np.full(steps.shape, float(middle))
    return Grid(bits, group, steps, zeros)


def searched_grid(name: str, matrix: Floats, bits: int | None, group: int, importance: Floats | float = 1) -> Grid:
    """Each group takes the scale with the least squared error, weighted by each input's `importance`."""

    def errors(grid: Grid) -> Floats:
        groups = grid.groups(matrix.shape[1])
        squares = importance * (grid.values(grid.codes(matrix, groups), groups) - matrix) ** 2
        return split_blocks(squares, grid.group).sum(axis=-1)

    best = covering_grid(name, matrix, bits, group)
    # Wider codes gain nothing by clipping, and MXFP4's next scale is half as large.
    if bits and bits > CODE_BITS:
        return best
    least = errors(best)
    for share in _SHARES[1:] if bits else [0.5]:
        tried = covering_grid(name, matrix, bits, group, share)
        is_better = (error := errors(tried)) < least
        steps, zeros = np.where(is_better, tried.steps, best.steps), np.where(is_better, tried.zeros, best.zeros)
        best, least = replace(best, steps=steps, zeros=zeros), np.minimum(error, least)
    return best
