"""What the compiler asks of a form of memory image."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import ClassVar

from ...hw.core.build import Build
from ...hw.core.chip import ChipParams
from ...hw.core.instructions import ELEMENT_BYTES, Engine, Format, Instruction, Space, Store
from ...hw.formats.blocks import ceil_div
from ...hw.units.mac import MacParams
from ...networks.description import Network
from ..expressions import ZERO, Expression
from ..graph import Parameter, Product, Turns, Weights
from ..layers.functions import Conventions
from ..program import Buffer, Code, Command, Memory, Span, Statement

# Every store to a sequence's state, cache, log or argmax writes this, and a step starts by reading it.
CONTEXTS = {"contexts": Buffer("contexts", Memory.ORDER).span()}
# An argmax that is stored in the next step keeps its place between the stores of logits by this.
RESULTS = {"results": Buffer("results", Memory.ORDER).span()}
STORE_WORD = Store(space=Space.SCALAR, record_bytes=ELEMENT_BYTES)
# It follows the stores of the position's logits.
STORE_ARGMAX = replace(STORE_WORD, ends_position=True)
# A host that sees the status may read every result, so it waits for all other stores.
STORE_STATUS = replace(STORE_WORD, waits=(0,) * len(Engine))


@dataclass(frozen=True)
class Block:
    """What one instruction multiplies by: some `outputs` and `inputs` of each of some `heads` of a matrix.

    `shape` is the whole matrix's heads, and the outputs and inputs of each.
    """

    weights: Weights
    shape: tuple[int, int, int]
    heads: range
    outputs: range
    inputs: range

    def panels(self, mac: MacParams) -> int:
        return len(self.heads) * ceil_div(len(self.outputs), mac.cols)


def whole_block(product: Product) -> Block:
    shape = product.result.heads, product.result.width, product.x.width
    return Block(product.weights, shape, *map(range, shape))


@dataclass(frozen=True)
class Region:
    name: str
    address: int
    bytes: int

    @property
    def end(self) -> int:
        return self.address + self.bytes


@dataclass(frozen=True, kw_only=True)
class Run:
    """The `count` tokens of a step, from number `first` on, that follow one another in a sequence.

    The first is at `position`. `slot` is the sequence's place on the chip. The rest are in bytes from the image's
    `arena`: where its state is read and written, where its cache of `capacity` positions lies, and where the first
    token's logits and log entry go.
    """

    first: Expression = ZERO
    count: Expression
    position: Expression
    slot: Expression = ZERO
    source: Expression = ZERO
    sink: Expression = ZERO
    cache: Expression = ZERO
    capacity: Expression = ZERO
    logits: Expression
    log: Expression = ZERO


@dataclass(frozen=True)
class Sections:
    """What an image makes a program of.

    `setup` loads what is kept. `arrive` writes the code that brings a sequence's kept state to its slot, and `leave`
    the code that saves it.
    """

    setup: list[Statement]
    step: list[Statement]
    replay: list[Statement]
    arrive: Callable[[Run], None]
    leave: Callable[[Run], None]


class Image(ABC):
    """`network.max_positions` is the most that the chip takes.

    - `has_contexts`: a sequence's state and cache have a place in memory, and the host may read and write them.
    - `has_rom`: the program is in the chip's logic, and not in memory.
    - `longest_sum`: longer sums are split at multiples of it.
    - `loads_heads`: a block may have several heads.
    - `arena` is where a run's addresses count from, and its tokens' logits lie `logits_bytes` apart.
    - `step_tokens` is how many tokens the step has, and `logs` is not zero if it uses the log.
    """

    has_contexts: ClassVar[bool]
    has_rom: ClassVar[bool]
    loads_heads: ClassVar[bool]
    longest_sum: ClassVar[int]
    arena: ClassVar = Buffer("arena", Memory.EXTERNAL)

    params: ChipParams
    network: Network
    conventions: Conventions
    mac: MacParams
    step_tokens: Expression
    logs: Expression
    logits_bytes: int
    table_entries: int
    # Where the fixed parts lie, if that is the compiler's choice.
    regions: tuple[Region, ...] = ()
    # The most positions that any design could attend to with this image.
    position_limit: int
    # What a copy of the embedding takes on the chip, or zero if the image keeps none.
    kept_embedding_bytes: int = 0

    @abstractmethod
    def begin(self, state_bytes: int, entry_bytes: int, log_bytes: int) -> None:
        """Starts a program, with these sizes of a sequence's state, and of a token's cache entry and log entry."""

    @abstractmethod
    def format_of(self, weights: Weights) -> Format: ...

    @abstractmethod
    def scale_point(self, weights: Weights) -> int:
        """The fraction bits of the matrix's scales."""

    @abstractmethod
    def block_bytes(self, block: Block) -> int: ...

    @abstractmethod
    def load_block(self, code: Code, block: Block, expert: Expression, *, keeps: bool) -> Command: ...

    @abstractmethod
    def load_parameter(self, code: Code, node: Parameter, rows: Span) -> None:
        """Value n of channel c of head h goes to row `(h * rows per head + c // ROW) * depth + n`."""

    @abstractmethod
    def embed(self, code: Code, rows: Span, *, keeps: bool) -> None:
        """Row r of token t goes to row `r * stride + t`, with the scratchpad's `row_stride`.

        Only an image with `kept_embedding_bytes` is told that it `keeps` a copy.
        """

    def table_of(self, node: Turns, row_bytes: int) -> Buffer:
        """Has the node's result for each position. Only an image whose networks can have that node needs it."""
        raise NotImplementedError

    @abstractmethod
    def each_run(self, code: Code) -> AbstractContextManager[Run]:
        """Loops over the step's runs."""

    @abstractmethod
    def frame(self, code: Code, sections: Sections) -> None:
        """Writes the whole program."""

    @abstractmethod
    def external_addresses(self, program_bytes: int) -> dict[Buffer, int]:
        """Places the buffers that it made in memory."""

    @abstractmethod
    def host_layout(self) -> dict[str, dict[str, int]]:
        """What firmware must know of it to give tokens and read results: values by name, under their descriptions."""

    @abstractmethod
    def least_ring(self, panel_words: int) -> int:
        """The fewest words in a ring that takes panels of up to so many."""

    @abstractmethod
    def finish_build(self, build: Build) -> Build:
        """Adds what follows from the form of image, once the memories have their sizes."""

    @abstractmethod
    def program_bytes(self, build: Build, instructions: int) -> int:
        """What the program takes in memory."""

    @abstractmethod
    def with_program(self, build: Build, program: tuple[Instruction, ...]) -> Build:
        """The build with the program in it, if that is where it lies."""
