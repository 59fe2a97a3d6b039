"""One build of the core: its units and the size of each memory. It knows nothing of layers."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property

from ..formats.blocks import ceil_div
from ..formats.floats import FloatFormat
from ..formats.weights import CODE_BITS
from ..units.attnres import AttnResParams
from ..units.kda import KdaParams
from ..units.mac import MacParams
from .encoding import FieldWidths, instruction_bytes
from .instructions import (
    ELEMENT_BYTES,
    INSTRUCTION_SET_VERSION,
    ROW,
    Blend,
    Engine,
    Instruction,
    Load,
    LoadRows,
    LoadWeights,
    Matrix,
    Op,
    Recur,
    Space,
    Store,
    Target,
    Vector,
)
from .latencies import Latencies, is_pipelined, latencies_at, with_pipelined_sequencer
from .repertoire import Repertoire
from .scratchpad import scratch_ports
from .state_words import state_word_bytes

IMAGE_MAGIC, IMAGE_VERSION = b"KPUG", 2
# The sequencer reads the program a line of this many instructions at a time.
PROGRAM_LINE = 16
# The width of an instruction's number, in a program that lies in memory.
STEP_BITS = 24
# This is enough for a read in every cycle at three times the benchmark's latency.
READS_IN_FLIGHT = 80
STATE_QUEUE_WORDS = 64


def program_lines_ahead(lines: int) -> int:
    """How many lines a cache of `lines` fetches beyond the one in use. A loop stays in it if the others hold it."""
    return min(3, lines // 2)


def state_queue_words(port_bytes: int, word_bytes: int) -> int:
    """The depth of the queue to the KDA engine. A beat is asked for only once all words that end in it have room."""
    return max(STATE_QUEUE_WORDS, ceil_div(port_bytes, word_bytes))


def word_bytes(space: Space, cache_passes: int, kda: KdaParams | None) -> int:
    return {
        Space.SCRATCH: ROW * ELEMENT_BYTES,
        Space.CACHE: ROW * cache_passes * CODE_BITS // 8,
        Space.STATE: state_word_bytes(kda) if kda else 0,
        Space.SCALAR: ELEMENT_BYTES,
        Space.NIBBLES: ROW * CODE_BITS // 8,
        Space.INT16: 2,
        Space.UINT16: 2,
        Space.UINT8: 1,
    }[space]


@dataclass(frozen=True, kw_only=True)
class Build:
    """A memory of size zero is left out, as is a unit that is None.

    `tokens` is the most in a step, and each has `ranks` picks of `pick_bits`. `widths.wide` is an address's width.
    Row r of the scratchpad lies in bank `r % banks`. `queue_depths` go by `Engine`. The load engine has only the
    `spaces` listed, and the weight engine only the instruction `weight_loader`.

    With a `rom`, that is the program, from instruction 1 on. Otherwise instruction i is the i-th in memory, and the
    sequencer holds `program_lines` lines of them, a power of two.
    """

    mac: MacParams
    kda: KdaParams | None
    attnres: AttnResParams | None
    vector_bits: int
    vector_lanes: int
    mxfp8: bool
    cache_passes: int
    port_bytes: int
    widths: FieldWidths
    tokens: int
    ranks: int
    pick_bits: int
    queue_depths: tuple[int, ...]
    spaces: tuple[Space, ...]
    weight_loader: type[LoadWeights | LoadRows] = LoadWeights
    banks: int
    memory_ports: int = 2
    scratch_rows: int
    activation_lines: int
    ring_words: int
    kept_words: int
    window_lines: int
    kept_state_words: int
    table_entries: int
    program_lines: int
    rom: tuple[Instruction, ...] = ()

    @cached_property
    def floats(self) -> FloatFormat:
        return FloatFormat(self.vector_bits)

    @property
    def pipeline(self) -> int:
        return self.mac.pipeline

    @property
    def scratch_ports(self) -> int:
        return scratch_ports(self.tokens, self.memory_ports, self.pipeline)

    @cached_property
    def latencies(self) -> Latencies:
        latencies = latencies_at(self.pipeline)
        if not is_pipelined(self.pipeline):
            # With a bypass, the array's read follows at once from the engines' pulses, and holds up a single port's
            # write. The weight engine's pulse needs a register then, or it would depend on itself.
            return replace(latencies, weights_finish=int(latencies.bypasses and self.memory_ports == 1))
        sizes = {"factor_bits": len(self.repertoire.factor_bits), "tokens": self.tokens, "ranks": self.ranks}
        return with_pipelined_sequencer(latencies, has_rom=bool(self.rom), **sizes)

    @property
    def engines(self) -> dict[Engine, type[Instruction]]:
        """The engines that this build has, each with its instruction."""
        units = [Recur] * (self.kda is not None) + [Blend] * (self.attnres is not None)
        return {
            kind.engine: kind
            for kind in (self.weight_loader, Load, Store, Matrix, Vector, *units)
            if kind.engine is not None
        }

    @property
    def used_spaces(self) -> tuple[Space, ...]:
        return tuple(space for space in self.spaces if space != Space.CACHE or self.window_lines)

    @cached_property
    def vector_writes_window(self) -> bool:
        targets = {each.target for each in self.rom if isinstance(each, Vector)} if self.rom else set(Target)
        return self.window_lines > 0 and Target.WINDOW in targets

    @cached_property
    def repertoire(self) -> Repertoire:
        return Repertoire.of(self.rom) if self.rom else Repertoire.whole(self.widths)

    @cached_property
    def reads_nibbles(self) -> bool:
        """Whether a vector command takes nibbles as an operand. Only a program in logic may."""
        return any(isinstance(each, Vector) and each.nibbles for each in self.rom)

    @cached_property
    def counts_saturations(self) -> bool:
        return Op.SATURATIONS in self.repertoire.ops

    def word_bytes(self, space: Space) -> int:
        return word_bytes(space, self.cache_passes, self.kda)

    @cached_property
    def signature(self) -> bytes:
        """An image's first bytes, in the place of instruction 0. The chip refuses an image that starts otherwise."""
        units = {
            "mac": [self.mac.rows, self.mac.cols, self.mac.batch, self.mac.weights, self.mac.activations],
            "wide": self.mac.wide_weights,
            "kda": self.kda and [self.kda.key_dim, self.kda.lanes, self.kda.state_bits, self.kda.vector_bits],
            "attnres": self.attnres and [self.attnres.width, self.attnres.sources, self.attnres.eps],
            "mix": self.attnres and [self.attnres.lanes, self.attnres.vector_bits],
            "widths": dataclasses.astuple(self.widths),
            "queues": self.queue_depths,
            "spaces": self.spaces,
        }
        sizes = {field.name: size for field in dataclasses.fields(self) if type(size := vars(self)[field.name]) is int}
        digest = hashlib.sha256(json.dumps(units | sizes | {"mxfp8": self.mxfp8}, sort_keys=True).encode()).digest()
        versions = IMAGE_VERSION.to_bytes(4, "little") + INSTRUCTION_SET_VERSION.to_bytes(2, "little")
        return IMAGE_MAGIC + versions + digest[:6]

    @property
    def instruction_bytes(self) -> int:
        return instruction_bytes(self.widths)
