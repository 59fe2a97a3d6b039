"""What the flows need of the model that a chip runs, whatever its form."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ...compiler.images.image import Image
from ...compiler.images.job import Chooser, Job, Request
from ...compiler.pipeline import Compiled
from ...hw.core.chip import ChipParams
from ...hw.formats.blocks import Ints
from ...inputs.errors import InputError
from ...networks.description import Parameters
from ...networks.text import Tokenizer


@dataclass(frozen=True)
class Loaded:
    """A model's `weights`, in its own form, and the sequences that came with them or with the seed.

    Seeded weights that `stand_in` for a checkpoint's serve only to test the chip.
    """

    weights: Any
    requests: tuple[Request, ...]
    stand_in: bool = False

    def parameters(self) -> Parameters:
        return self.weights.parameters()


class ChipModel(ABC):
    """A model in one file format. `seeded_positions` is the length of the sequence that is drawn if none is given."""

    seeded_positions: ClassVar[int]
    name: str

    @property
    def warnings(self) -> tuple[str, ...]:
        """Returns a sentence for each part of the model's files that a run leaves out."""
        return ()

    @abstractmethod
    def image(self, params: ChipParams) -> Image: ...

    @abstractmethod
    def identity(self) -> object:
        """Returns everything about the model that decides a chip's Verilog."""

    @property
    def has_weights(self) -> bool:
        return True

    def tokenizer(self) -> Tokenizer:
        raise InputError(f"{self.name} has no trained weights and no tokenizer; choose model=k3-tales, or give ids")

    def given_calibration(self, design: ChipParams) -> Ints | None:
        """Returns the token windows of the design's calibration text, if its rounding uses one. No weight is read."""
        return None

    def sample(self) -> "ChipModel":
        """Returns the model itself or, if it is too large to run, a few of its layers that need the same chip."""
        return self

    @abstractmethod
    def require(self, wish: str) -> None:
        """Raises unless the model's chip can keep sequences and its program in memory. `wish` says what needs that."""

    @abstractmethod
    def check_drop_in(self) -> None: ...

    @abstractmethod
    def stored_requests(self, compiled: Callable[[], Compiled], image_file: Path | None) -> tuple[Request, ...]:
        """Returns the sequences in `image_file`, or else those in the model's own file."""

    @abstractmethod
    def load(self, image_file: Path | None, seed: int, positions: int) -> Loaded:
        """Reads the weights. Whatever no file gives is drawn from the seed, including a sequence of `positions`."""

    @abstractmethod
    def seeded(self, seed: int, positions: int, *, variant: bool = False) -> Loaded:
        """Draws weights and a sequence from the seed. A `variant` is stored in another layout that the chip takes."""

    @abstractmethod
    def refused_images(self, good: bytes) -> list[bytes]:
        """Returns damaged copies of a good image, each of which the chip must refuse."""

    @abstractmethod
    def job(self, compiled: Compiled, loaded: Loaded | None, requests: Sequence[Request]) -> Job:
        """Returns the host's job for the requests. Without `loaded` weights, the job can only be timed."""

    def steered_job(self, compiled: Compiled, requests: Sequence[Request], choose: Chooser) -> Job:
        """Returns a job whose host chooses each token. Only a model that passes `require` has one."""
        raise NotImplementedError

    @abstractmethod
    def fixed_segments(self, compiled: Compiled, loaded: Loaded) -> dict[int, np.ndarray]:
        """Returns the memory contents outside the job's own bytes, by address."""
