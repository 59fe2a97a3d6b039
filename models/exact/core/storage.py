"""What the core holds from one instruction to the next."""

import tempfile
from collections import deque
from collections.abc import Mapping
from typing import IO, NamedTuple

import numpy as np

from ....hw.core.build import Build
from ....hw.core.instructions import ROW
from ....hw.core.weight_words import WeightWords
from ....hw.formats.blocks import Ints
from ..floats import Numbers, unpack

WORD_MASK = (1 << 32) - 1

# The bytes of a memory image, by the address at which each stretch of them starts.
Segments = Mapping[int, bytes | bytearray | np.ndarray]


def sparse_memory(segments: Segments, file: IO[bytes] | None = None) -> np.ndarray:
    """All bytes up to the last segment's end, mapped from `file` or a temporary one. Gaps are zero and take no room."""
    if file is None:
        with tempfile.TemporaryFile() as own:
            return sparse_memory(segments, own)
    contents = {start: np.frombuffer(content, np.uint8) for start, content in segments.items()}
    file.truncate(max(start + len(content) for start, content in contents.items()))
    memory = np.asarray(np.memmap(file, np.uint8, "r+"))
    for start, content in contents.items():
        memory[start : start + len(content)] = content
    return memory


class Values(NamedTuple):
    """Those of the registers that an instruction names."""

    x: int = 0
    y: int = 0
    z: int = 0
    w: int = 0


class Storage:
    """Elements of the scratchpad and entries of the table are unsigned 32-bit words.

    Whatever reads the scratchpad ignores higher bits, so a watcher may mark elements with them.
    """

    def __init__(self, build: Build, memory: np.ndarray) -> None:
        self.build, self.memory = build, memory
        lines = build.activation_lines, build.mac.batch, len(build.mac.segments)
        self.scratch = np.zeros((build.scratch_rows, ROW), np.int64)
        self.activations, self.activation_exponents = np.zeros((*lines, ROW), np.int64), np.zeros(lines, np.int64)
        # By line, bank and channel.
        self.window = np.zeros((build.window_lines, ROW, ROW), np.int64)
        self.table = np.zeros(build.table_entries, np.int64)
        self.picks, self.best = np.zeros((build.tokens, build.ranks), np.int64), np.zeros(build.tokens, np.int64)
        self.routed: Ints = np.zeros(0, np.int64)
        self.saturations = 0
        # A product takes the words of one whole load.
        self.ring = deque[WeightWords]()
        self.kept_weights: dict[int, WeightWords] = {}
        self.kept_words = 0
        # State is held as the bytes of whole heads.
        self.states_in, self.states_out = deque[np.ndarray](), deque[np.ndarray]()
        self.kept_states: dict[int, np.ndarray] = {}
        # The words of the query and then of the sources of an AttnRes mix that is still open.
        self.blended: list[Ints] = []

    def read(self, rows: Ints) -> Numbers:
        return unpack(self.build.floats, self.scratch[rows])
