"""How a model lies in memory: all that the compiler and the exact model need to know of an image's format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..hw.core.chip import STATUS_DONE, ChipParams
from ..hw.core.isa import Format
from ..hw.formats.weights import Weights
from ..networks.context import Context
from ..networks.description import Network, Parameters
from ..networks.nano_image import with_outputs
from .steps import Buffer, Copy, Product, Vectors
from .weight_plan import WeightPlan

if TYPE_CHECKING:
    from .builder import Builder, Operands
    from .fetch_program import FetchProgram


class Workload(Protocol):
    """A model's values and a run of it. With a `prompt_length`, later positions take the model's own argmax."""

    @property
    def tokens(self) -> tuple[int, ...]: ...

    @property
    def prompt_length(self) -> int: ...

    @property
    def prompt(self) -> tuple[int, ...]: ...

    def parameters(self) -> Parameters: ...


class Layout(ABC):
    """Compiling it decides where things lie, so only a `Compiled`'s layout can write a tiled image.

    A `tiled` image is written for its chip: its matrices lie as the weight store holds them, and its other tensors
    as the vector engine's own numbers. It can hold transposed matrices, so its attention cache is latent.
    """

    tiled: ClassVar[bool]
    streams: ClassVar[bool] = False
    # The group sizes that one build serves, the model's own first. A tiled image has no choice.
    groups: tuple[int, ...] = ()

    def __init__(self, params: ChipParams, network: Network) -> None:
        self.params, self.network = params, network
        self.copies: dict[tuple[object, ...], Copy] = {}

    @property
    @abstractmethod
    def identity(self) -> tuple[object, ...]:
        """All of the model that decides a chip."""

    @property
    @abstractmethod
    def parameter_row_bytes(self) -> int: ...

    @abstractmethod
    def format_of(self, product: Product) -> Format: ...

    @abstractmethod
    def matrix_bytes(self, product: Product) -> int:
        """What a product takes from memory, if its matrix is not kept."""

    @abstractmethod
    def parameter(self, name: str, length: int, repeats: int, first: int, step: int) -> Vectors:
        """Every `step`th element of a small tensor, from `first` on."""

    @abstractmethod
    def gained(self, x: Vectors, name: str) -> "Operands":
        """The operands that give `x` times a norm's gain."""

    @abstractmethod
    def embed(self, b: "Builder") -> Vectors:
        """The steps that wait for a token's row, and turn it into a vector."""

    @abstractmethod
    def fetch_program(self, products: Sequence[Product], plan: WeightPlan) -> "FetchProgram": ...

    @abstractmethod
    def seeded(self, seed: int, positions: int, prompt_length: int = 0, group: int = 0) -> Any:
        """A workload with random weights and tokens."""

    @abstractmethod
    def write_image(self, workload: Any) -> bytes: ...

    def memory_after(
        self, image: bytes, logits: ArrayLike, argmaxes: ArrayLike, left: Context | None, status: int = STATUS_DONE
    ) -> bytes:
        """Memory as a run leaves it."""
        return with_outputs(image, logits, argmaxes, status)

    @property
    def rewritten(self) -> range:
        """The bytes that a run may write more than once."""
        return range(0)

    @abstractmethod
    def weights(self, workload: Any, product: Product, expert: int) -> Weights: ...

    @abstractmethod
    def constants(self, workload: Any) -> Iterator[tuple[Buffer, np.ndarray]]:
        """What the fetch thread copies to the parameter memory once."""

    @abstractmethod
    def embedding(self, workload: Any, token: int) -> Iterator[tuple[Buffer, np.ndarray]]:
        """What it copies there for a token."""
