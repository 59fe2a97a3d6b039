"""The instructions of a chip's two threads: one computes, and one runs ahead of it to fetch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto


class Source(IntEnum):
    """Where an operand comes from. `PICKED` is 1 at the latest pick's index, and 0 elsewhere."""

    ZERO = 0
    SCRATCH = auto()
    CONSTANT = auto()
    PARAMETER = auto()
    CACHE = auto()
    PICKED = auto()
    MAC = auto()
    KDA = auto()
    MIX = auto()


UNIT_RESULTS = (Source.MAC, Source.KDA, Source.MIX)
OPERAND_SOURCES = {
    "a": (Source.ZERO, Source.SCRATCH, Source.PARAMETER, Source.CACHE, Source.PICKED, *UNIT_RESULTS),
    "b": (Source.SCRATCH, Source.PARAMETER, Source.CONSTANT),
    "c": (Source.SCRATCH, Source.PARAMETER, Source.CONSTANT),
}


class Finish(IntEnum):
    """What follows the multiply-add. `PICK` hands the index of the largest element to the fetch thread."""

    NONE = 0
    EXP2 = auto()
    RECIPROCAL = auto()
    RSQRT = auto()
    SUM = auto()
    MAX = auto()
    PICK = auto()


FUNCTIONS = (Finish.EXP2, Finish.RECIPROCAL, Finish.RSQRT)
REDUCTIONS = (Finish.SUM, Finish.MAX)


class Target(IntEnum):
    """Where a result goes. A function's or a reduction's can go only to `SCRATCH`.

    A mix's last source is also kept in the scratch memory, since the next sub-layer adds to it. `MAC_FP8` is `MAC`
    after rounding to MXFP8. Only a streaming chip has `MEMORY`, at the address that its fetch thread gives.
    """

    NOWHERE = 0
    SCRATCH = auto()
    CACHE = auto()
    MAC = auto()
    KDA_Q = auto()
    KDA_K = auto()
    KDA_V = auto()
    KDA_ALPHA = auto()
    KDA_BETA = auto()
    MIX_QUERY = auto()
    MIX_SOURCE = auto()
    MIX_LAST_SOURCE = auto()
    LOGITS = auto()
    MAC_FP8 = auto()
    MEMORY = auto()


SCRATCH_TARGETS = (Target.SCRATCH, Target.MIX_LAST_SOURCE)
MAC_TARGETS = (Target.MAC, Target.MAC_FP8)
KDA_TARGETS = (Target.KDA_Q, Target.KDA_K, Target.KDA_V, Target.KDA_ALPHA, Target.KDA_BETA)


class Grows(IntEnum):
    """Which of an instruction's sizes is replaced by the number of positions so far, or in the current window."""

    NEITHER = 0
    LENGTH = auto()
    REPEATS = auto()


class Start(IntEnum):
    """When `c` reads as zero, so that a running sum needs no clearing."""

    NEVER = 0
    FIRST_REPEAT = auto()
    FIRST_POSITION = auto()


class Packing(IntEnum):
    """How the parameter memory is read. A nibble becomes the top of an unsigned 16-bit integer.

    `INTERLEAVED` takes the four rows of a word to be woven together, as a convolution's taps are.
    """

    SIGNED = 0
    UNSIGNED = auto()
    NIBBLES = auto()
    INTERLEAVED = auto()


NIBBLES_PER_PARAMETER, PARAMETER_ROWS_PER_WORD = 4, 4
# The zeros below a nibble that is read as a parameter.
NIBBLE_POINT = 12


@dataclass(frozen=True)
class Operand:
    """`address` and `stride` count rows, or elements if the operand is one `scalar` for every lane."""

    source: Source = Source.ZERO
    address: int = 0
    stride: int = 0
    scalar: bool = False


@dataclass(frozen=True, kw_only=True)
class VectorInstruction:
    """`finish(a * b ± c)` on `repeats` vectors of `length` elements, a row of lanes per cycle.

    Each repeat moves the operands and the result on by their strides. The cache is read at the repeat's number
    and written at the current position. A reduction leaves an element per repeat. Lanes past `length` give zero.
    """

    a: Operand
    b: Operand
    c: Operand
    subtract: bool = False
    start: Start = Start.NEVER
    finish: Finish = Finish.NONE
    target: Target = Target.SCRATCH
    address: int = 0
    stride: int = 0
    length: int = 1
    repeats: int = 1
    grows: Grows = Grows.NEITHER
    point: int = 0  # fraction bits of the result as an integer; with 0, the row's largest element sets them
    packing: Packing = Packing.SIGNED
    parameter_point: int = 0
    slide: int = 0  # unless 0, lane `n` takes lane `n + slide - lanes` of `a`
    waits: bool = False  # for the next copy that notifies
    ends_position: bool = False  # on a streaming chip: ends a window


class Op(IntEnum):
    """A fetch instruction's job. `left` is `R[a]` plus any table entry; `right` is `R[b] + immediate`."""

    ADD = 0  # R[d] = left + right
    MULTIPLY = auto()  # R[d] = left * immediate
    MASK = auto()  # R[d] = left & immediate
    RECEIVE = auto()  # R[d] = the next pick * immediate
    BRANCH = auto()  # to `place`, if `left` and `right` meet the condition
    GROUP = auto()  # from now on, 2^immediate segments share a scale
    COPY = auto()  # `runs` runs (streaming: and R[d] more) of `width` bytes, from left + right to `place` in a space
    MATRIX = auto()  # `width` columns of 2 * `runs` inputs, from column `immediate` on, by way of `place + R[b]`
    WAIT = auto()  # until every copy has arrived and, with `notifies`, every logit has left
    STORE = auto()  # the word `right`, at `left`
    EMIT = auto()  # the next row of logits goes to `left`; or, streaming, `width` words of a space to left + immediate
    END = auto()  # answers `immediate` once the last write was accepted
    WINDOW = auto()  # the vector thread's next window has `right` positions


class Condition(IntEnum):
    EQUAL = 0
    UNEQUAL = auto()
    BELOW = auto()
    NOT_BELOW = auto()


class Space(IntEnum):
    """What a copy can fill. Only a streaming chip has the last three."""

    TABLE = 0
    PARAMETERS = auto()
    CODES = auto()
    SCALES = auto()
    ZEROS = auto()
    STATE = auto()
    VECTOR_CODE = auto()
    FETCH_CODE = auto()


STORE_SPACES = (Space.CODES, Space.SCALES, Space.ZEROS)


class Format(IntEnum):
    """How a matrix is stored: as a nano image has it, or in one of a tiled image's formats."""

    NANO = 0
    INT4 = auto()
    INT8 = auto()
    INT16 = auto()
    MXFP4 = auto()


class Keeping(IntEnum):
    """How a matrix reaches the array."""

    STREAM = 0  # through the ring, at every use
    ONCE = auto()  # loaded while R[d] is zero, and kept
    PRELOAD = auto()  # loaded but not multiplied
    KEPT = auto()  # multiplied but not loaded


@dataclass(frozen=True, kw_only=True)
class FetchInstruction:
    """R[0] is always zero. The table entry is `entry + R[index]`; a matrix's scales and zero points follow it."""

    op: Op
    d: int = 0
    a: int = 0
    b: int = 0
    reads_table: bool = False
    entry: int = 0
    index: int = 0
    immediate: int = 0
    condition: Condition = Condition.EQUAL
    space: Space = Space.TABLE
    keeping: Keeping = Keeping.STREAM
    format: Format = Format.NANO  # any other puts the matrix at `left + immediate`
    place: int = 0
    width: int = 0
    runs: int = 0
    stride: int = 0  # between runs in memory
    pitch: int = 0  # between runs on the chip
    activation: int = 0
    point: int = 0  # fraction bits of a matrix's scales
    notifies: bool = False  # on a matrix: its activations are new, so the array waits for them


# Each field's name and bits, lowest first.
Widths = tuple[tuple[str, int], ...]


def code_bits(choices: type[IntEnum]) -> int:
    return max(choices).bit_length()


def flat_fields(instruction: VectorInstruction | FetchInstruction) -> dict[str, int]:
    flat: dict[str, int] = {}
    for name, value in vars(instruction).items():
        if isinstance(value, Operand):
            flat |= {f"{name}_{part}": each for part, each in vars(value).items()}
        else:
            flat[name] = value
    return flat


def fitted_widths(program: Sequence[VectorInstruction | FetchInstruction]) -> Widths:
    """Each field as wide as its largest value."""
    rows = [flat_fields(instruction) for instruction in program]
    return tuple((name, max(1, *(row[name].bit_length() for row in rows))) for name in rows[0])


@dataclass(frozen=True)
class Code:
    """A program as words."""

    widths: Widths
    words: tuple[int, ...]

    @classmethod
    def pack(cls, instructions: Iterable[Mapping[str, int]], widths: Widths) -> "Code":
        words = []
        for fields in instructions:
            word = 0
            for name, width in reversed(widths):
                assert not fields[name] >> width, f"{name}={fields[name]} does not fit in {width} bits"
                word = word << width | fields[name]
            words.append(word)
        return cls(widths, tuple(words))

    @property
    def width(self) -> int:
        return sum(width for _, width in self.widths)

    def to_bytes(self, word_bytes: int) -> bytes:
        return b"".join(word.to_bytes(word_bytes, "little") for word in self.words)
