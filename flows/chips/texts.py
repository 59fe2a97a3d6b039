"""The windows of text on which a design is calibrated or scored: from a file, or sampled from the float model."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...hw.formats.blocks import Ints
from ...inputs.errors import InputError
from ...networks.description import Network
from ...networks.k3_workload import K3Workload
from ...networks.quality import WINDOW, windows_of
from ...networks.sampling import sampled_windows
from ...networks.text import Tokenizer
from ...toolchain.cache import cached, digest, source_digest

# The default number of windows that `evaluate` scores, and the most that it can.
USUAL_WINDOWS, MAX_WINDOWS = 16, 4096


def window_length(network: Network) -> int:
    return min(WINDOW, network.max_positions)


def file_windows(network: Network, tokenizer: Tokenizer, file: Path, count: int | None, most: int) -> Ints:
    """Returns the file's first `count` windows. Without a count, it returns all that the file fills, up to `most`."""
    ids = tokenizer.encode_file(file)
    try:
        return windows_of(ids, count, window_length(network))[: count or most]
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def own_windows(network: Network, workload: K3Workload, count: int, seed: int) -> Ints:
    """Returns windows that the float model samples. Sampling is slow, so they are cached."""

    def sample() -> list[list[int]]:
        return sampled_windows(network, workload.parameters(), count, window_length(network), seed).tolist()

    key = digest(repr(network), workload.digest(), count, seed, source_digest("networks"))
    return np.array(cached("sampled-text", key, list[list[int]], sample))


def share_a_passage(one: Ints, other: Ints) -> bool:
    """Whether half a window of one text's ids is also in the other, at any place."""

    def passages(windows: Ints) -> set[bytes]:
        return {each.tobytes() for each in sliding_window_view(windows.ravel(), max(1, one.shape[1] // 2))}

    return not passages(one).isdisjoint(passages(other))
