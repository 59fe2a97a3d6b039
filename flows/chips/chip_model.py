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
    """`seeded_positions` is the length of the sequence that is drawn when none is given."""

    seeded_positions: ClassVar[int]
    name: str

    @property
    def warnings(self) -> tuple[str, ...]:
        """What its files hold and a run leaves out."""
        return ()

    @abstractmethod
    def image(self, params: ChipParams) -> Image: ...

    @abstractmethod
    def identity(self) -> object:
        """All of it that decides a chip's Verilog."""

    @property
    def has_weights(self) -> bool:
        return True

    def tokenizer(self) -> Tokenizer:
        raise InputError(f"{self.name} has no trained weights and no tokenizer; choose model=k3-tales, or give ids")

    def given_calibration(self, design: ChipParams) -> Ints | None:
        """The windows of the design's file of text, if its rounding uses one. They need no weights."""
        return None

    def sample(self) -> "ChipModel":
        """Itself, or if it is too large to run, a few of its layers that need the same chip."""
        return self

    @abstractmethod
    def require(self, wish: str) -> None:
        """Refuses a wish that needs sequences' state in memory, or a program there, if it has neither."""

    @abstractmethod
    def check_drop_in(self) -> None: ...

    @abstractmethod
    def stored_requests(self, compiled: Callable[[], Compiled], image_file: Path | None) -> tuple[Request, ...]:
        """Those in a file that was given, or in the model's own."""

    @abstractmethod
    def load(self, image_file: Path | None, seed: int, positions: int) -> Loaded:
        """What no file gives is drawn from the seed, with a sequence of so many positions."""

    @abstractmethod
    def seeded(self, seed: int, positions: int, *, variant: bool = False) -> Loaded:
        """Weights of its shape and a sequence, all drawn. A `variant` is stored in another way that its chip takes."""

    @abstractmethod
    def refused_images(self, good: bytes) -> list[bytes]:
        """Copies of an image that its chip must refuse."""

    @abstractmethod
    def job(self, compiled: Compiled, loaded: Loaded | None, requests: Sequence[Request]) -> Job:
        """Without `loaded` weights it serves only to be timed."""

    def steered_job(self, compiled: Compiled, requests: Sequence[Request], choose: Chooser) -> Job:
        """Only a model that can do all that a run may `require` has one."""
        raise NotImplementedError

    @abstractmethod
    def fixed_segments(self, compiled: Compiled, loaded: Loaded) -> dict[int, np.ndarray]:
        """The memory that lies outside a job's own bytes, by address."""
