"""What each matrix of a float model is applied to, over some text."""

import numpy as np

from ...hw.formats.blocks import Floats, Ints
from ..description import Network, Parameters
from ..reference.decoder import Decoder


def input_moments(network: Network, parameters: Parameters, windows: Ints) -> dict[str, np.ndarray]:
    """Sums `x xᵀ` over each matrix's inputs. An expert that no token chose has none."""
    moments: dict[str, np.ndarray] = {}

    def observe(matrix: str, x: Floats) -> None:
        # Single precision halves what is the largest use of memory here.
        moments[matrix] = moments.get(matrix, 0) + (x.T @ x).astype(np.float32)

    for ids in windows.tolist():
        Decoder(network, parameters, observe).extend(ids)
    return moments
