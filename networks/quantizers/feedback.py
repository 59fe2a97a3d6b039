"""Rounding with error feedback, by the method of GPTQ (Frantar, Ashkboos, Hoefler and Alistarh, 2022)."""

import numpy as np

from ...hw.formats.blocks import Floats, Ints
from .grids import Grid

# This share of the inputs' mean square is added to each one's, so that a short calibration is not trusted too far.
DAMPING = 0.01
# The errors of so many inputs are passed on in one matrix product.
_BLOCK = 64


class Feedback:
    """Rounds an input's weights at a time, and moves those still to come so as to undo the error in the outputs.

    `moments` is the sum of `x xᵀ` over the calibration's inputs. The busiest inputs go first, while most can still
    make up for them. The grid is fixed beforehand, so that order leaves no trace in how the codes are stored.
    """

    def __init__(self, moments: Floats) -> None:
        self.squares = np.diag(moments)
        self._order = order = np.argsort(-self.squares, kind="stable")
        damped = moments[np.ix_(order, order)] + DAMPING * (self.squares.mean() or 1) * np.eye(len(order))
        self._spread = np.linalg.cholesky(np.linalg.inv(damped)).T

    def codes(self, matrix: Floats, grid: Grid) -> Ints:
        order, spread = self._order, self._spread
        left, groups = matrix.T[order], grid.groups(len(order))[order]
        codes = np.empty(left.shape, np.int64)
        for start in range(0, len(order), _BLOCK):
            end = min(start + _BLOCK, len(order))
            errors = np.zeros((end - start, len(matrix)))
            for at in range(start, end):
                wanted = left[at] - spread[start:at, at] @ errors[: at - start]
                codes[order[at]] = chosen = grid.codes(wanted, groups[at])
                errors[at - start] = (wanted - grid.values(chosen, groups[at])) / spread[at, at]
            left[end:] -= spread[start:end, end:].T @ errors
        return codes.T
