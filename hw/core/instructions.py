"""The core's instruction set.

A program means what it would if each instruction ended before the next began. The sequencer runs `Scalar`
instructions itself and queues each of the others for its engine, with the values of the four registers that it names,
`x`, `y`, `z` and `w`. Engines then work side by side, as far as each instruction's `waits` allow.

Addresses in the scratchpad count rows of `ROW` elements. A tensor with a token axis keeps the same row of all tokens
together, so a token adds one to an address, and a `row_step` leads to the next row of the same token.
"""

from enum import IntEnum, auto
from typing import Annotated, ClassVar

from ..records import record

INSTRUCTION_SET_VERSION = 2
# A row is one segment of the MAC array and one MX block. Each element takes a whole word, so it can be written alone.
ROW, ELEMENT_BYTES = 32, 4
# So many elements hold a nibble for each lane.
NIBBLE_WORDS = 4
REGISTERS = 16
# In memory, the build's signature stands in the place of instruction 0.
FIRST_INSTRUCTION = 1
# No engine ever has more unfinished commands than this, so as a wait it asks for nothing.
MOST_UNFINISHED = 15
# What `Op.NEXT_EXPERT` gives when no expert is left.
NO_EXPERT = (1 << 24) - 1
# `Op.MULTIPLY` takes this many bits of x.
FACTOR_BITS = 24

# Each field names its width in `FieldWidths`.
Register = Annotated[int, "register"]
Address = Annotated[int, "address"]
Count = Annotated[int, "count"]
Wide = Annotated[int, "wide"]
Word = Annotated[int, "word"]
Small = Annotated[int, "small"]
Lane = Annotated[int, "lane"]


class Engine(IntEnum):
    WEIGHTS = 0
    LOAD = auto()
    STORE = auto()
    MATRIX = auto()
    VECTOR = auto()
    KDA = auto()
    ATTNRES = auto()


COMPUTING = (Engine.MATRIX, Engine.VECTOR, Engine.KDA, Engine.ATTNRES)
# The other units have wider exponents than any input from the scratchpad can fill.
SATURATING = (Engine.VECTOR, Engine.ATTNRES)


@record(kw_only=True)
class Instruction:
    """`waits` says, for each engine, how many of the latest commands before this one may still be unfinished.

    An engine keeps its own commands in order. Register 0 always reads as zero.
    """

    engine: ClassVar[Engine | None]

    waits: tuple[int, ...] = (MOST_UNFINISHED,) * len(Engine)
    x: Register = 0
    y: Register = 0
    z: Register = 0
    w: Register = 0


class Op(IntEnum):
    """Registers are unsigned, as wide as a memory address, and wrap."""

    ADD = 0  # x + y + immediate
    SUBTRACT = auto()  # x - y
    MULTIPLY = auto()  # the low 24 bits of x, times immediate, plus y
    MINIMUM = auto()  # the lesser of x and immediate
    READ = auto()  # table[x + immediate]
    WRITE = auto()  # table[x + immediate] takes the low 32 bits of y; no result
    PICK = auto()  # token x's pick of rank `immediate`, which is 0 unless the program lies in logic
    NEXT_EXPERT = auto()  # the lowest pick from x on, among the first y tokens' first `immediate` ranks
    ROUTED = auto()  # how many tokens had the pick that NEXT_EXPERT last found; those are the routed tokens
    SATURATIONS = auto()  # how many rows of vectors and AttnRes mixes have saturated in this run, modulo 2^32
    BRANCH_EQUAL = auto()  # to `target` if x == y + immediate; like the rest, no result
    BRANCH_UNEQUAL = auto()
    BRANCH_BELOW = auto()
    BRANCH_NOT_BELOW = auto()
    END = auto()  # answers `immediate`


BRANCHES = (Op.BRANCH_EQUAL, Op.BRANCH_UNEQUAL, Op.BRANCH_BELOW, Op.BRANCH_NOT_BELOW)


@record(kw_only=True)
class Scalar(Instruction):
    """An instruction of the sequencer's own. Its waits hold up all that follows."""

    engine = None

    op: Op
    result: Register = 0
    immediate: Wide = 0
    target: Word = 0


class Format(IntEnum):
    INT4 = 0
    INT8 = auto()
    INT16 = auto()
    MXFP4 = auto()

    @property
    def passes(self) -> int:
        return _PASSES.get(self, 1)


_PASSES = {Format.INT8: 2, Format.INT16: 4}


@record(kw_only=True)
class LoadWeights(Instruction):
    """Reads `panels` panels of `panel_words` words from byte `x + offset`; `hw.core.weight_words` has their layout.

    They join the ring as it has room, or with `keeps` follow the words that were kept since the start command.
    """

    engine = Engine.WEIGHTS

    offset: Wide
    format: Format
    group_order: Small  # 2^group_order segments share a scale
    panels: Count
    panel_words: Count
    keeps: bool = False


@record(kw_only=True)
class LoadRows(Instruction):
    """As `LoadWeights`, for `outputs` columns, from `first` on, of an INT4 matrix that lies in memory by rows.

    Each of its three arrays has `columns` in a row, and starts on a 16-byte boundary. At `x`, a byte holds the codes
    of inputs 2r and 2r + 1, lowest first. At `y` are the 16-bit scales and at `z` the zero points, a byte each, with
    a row for each 2^w segments. Columns that fill the last panel get a scale of zero.
    """

    engine = Engine.WEIGHTS

    inputs: Count
    columns: Count
    first: Count = 0
    outputs: Count
    keeps: bool = False


class Space(IntEnum):
    """The place on the chip that a transfer fills or empties, and so the size of its words."""

    SCRATCH = 0  # word n is the row at address + z + n * step
    CACHE = auto()  # a word is ROW signed integers of whole nibbles, lowest first
    STATE = auto()  # a word of the KDA engine's inward or outward queue
    SCALAR = auto()  # a word is 32 bits
    NIBBLES = auto()  # as SCRATCH, of a load: a word is ROW unsigned nibbles, lowest first
    INT16 = auto()  # the rest are of loads too, and a word is one integer
    UINT16 = auto()
    UINT8 = auto()


INTEGER_SPACES = (Space.INT16, Space.UINT16, Space.UINT8)


@record(kw_only=True)
class Transfer(Instruction):
    """Moves `y + records` records, at least one, which lie end to end from byte `x + offset`, at any alignment.

    Each record is `record_bytes` long and is cut into words, of which the last may be short. Words count from zero in
    each record. A load fills a short word with zeros.
    """

    offset: Wide = 0
    space: Space
    records: Count = 1
    record_bytes: Count
    address: Address = 0
    step: Address = 0


@record(kw_only=True)
class Load(Transfer):
    """Word n of record p goes to line `address + p // ROW * step + n` of the window's bank `p % ROW`, for `CACHE`.

    For `SCALAR`, the first word of record p goes to `table[address + p]`. Integer n of record p goes to element
    `p % ROW` of row `address + z + p // ROW * step + n`. An integer or a nibble becomes the mantissa of a number with
    `point` fraction bits. `SCRATCH` and `NIBBLES` take one record.
    """

    engine = Engine.LOAD

    point: Small = 0


@record(kw_only=True)
class Store(Transfer):
    """A `CACHE` word is the low bits of each element of a row, found as for `SCRATCH`. A `SCALAR` word is `z`.

    Only `STATE` takes more than one record. A store has finished once the memory will show it to any later read.
    The host is told when one that `ends_position` has.
    """

    engine = Engine.STORE

    ends_position: bool = False


class Weights(IntEnum):
    """What the array multiplies by."""

    RING = 0
    KEPT = auto()  # the kept words from `address + w` on
    KEYS = auto()  # the window: output p is position p, input c is channel c, and `z` is the number of outputs
    VALUES = auto()  # the window: output c is channel c, input p is position p, and `z` is the number of inputs


@record(kw_only=True)
class Matrix(Instruction):
    """Multiplies `y + vectors` vectors by a matrix, `mac.batch` at a time, for each of `heads` heads in turn.

    Tile t of vector v is line `activations + t * tile_step + v // mac.batch` of lane `v % mac.batch`. Each head takes
    the weights that follow those of the one before, and the tiles too unless `shares_inputs`; its results start on the
    row that follows. Output n of vector v goes to element `n % ROW` of row
    `result + v * vector_step + n // ROW * row_step`. Whole panels are written, but for rows wholly past the outputs.

    Channel c of the window's position p is element `c % ROW` of line `address + w + p // ROW * line_step + c // ROW`,
    in bank `p % ROW`. It is an integer. Positions from `z` on read as zero, as do rows of channels past the last, and
    the window takes one head. Segments wholly past the inputs count as zero.
    """

    engine = Engine.MATRIX

    weights: Weights
    format: Format = Format.INT4
    point: Small = 0  # fraction bits of the weights' scales
    address: Count = 0
    line_step: Address = 0
    heads: Count = 1
    shares_inputs: bool = False
    inputs: Count
    outputs: Count
    vectors: Count = 0
    activations: Address
    tile_step: Address
    result: Address
    row_step: Address
    vector_step: Address = 1


class Source(IntEnum):
    """`PICKED` is 1 at the token's picks of a rank below the instruction's, and 0 elsewhere."""

    ZERO = 0
    SCRATCH = auto()
    CONSTANT = auto()  # for b and c only
    PICKED = auto()  # for a only


class Index(IntEnum):
    """What is added to an address."""

    NONE = 0
    ORDINAL = auto()  # how many of the instruction's tokens came before this one
    TOKEN = auto()  # the token's number in the step
    REGISTER = auto()  # w


class Element(IntEnum):
    """Which element e an operand gives to all lanes. It is lane `e % ROW` of row `e // ROW`."""

    OWN = 0  # each lane has its own
    FIXED = auto()  # `lane`
    REPEAT = auto()  # lane + repeat
    REGISTER = auto()  # lane + w


@record(kw_only=True)
class Rows:
    """Row r is at `address + index + r * row_step`, and `repeat * repeat_step` further if lanes take their own."""

    address: Address = 0
    index: Index = Index.NONE
    row_step: Address = 0
    repeat_step: Address = 0


@record(kw_only=True)
class Operand(Rows):
    source: Source = Source.ZERO
    element: Element = Element.OWN
    lane: Lane = 0


class Finish(IntEnum):
    """What follows the multiply-add."""

    NONE = 0
    EXP2 = auto()
    RECIPROCAL = auto()
    RSQRT = auto()
    SUM = auto()  # a reduction writes only element `first_index + repeat` of its result, found as an operand's is
    MAX = auto()
    FIX = auto()  # a 32-bit integer with `point` fraction bits
    PICK = auto()  # as FIX; the lowest index of the largest, plus `first_index`, becomes the token's pick of `rank`


FUNCTIONS = (Finish.EXP2, Finish.RECIPROCAL, Finish.RSQRT)
REDUCTIONS = (Finish.SUM, Finish.MAX)


class Target(IntEnum):
    """Where a result goes. One for the array has no finish, and each of its rows is rounded to a block.

    With S segments in the array, row r of vector v goes to segment `r % S` of line
    `address + r // S * row_step + v // mac.batch`, in lane `v % mac.batch`.

    One for the window is a `FIX` of one token and repeat, cut to the low bits. Row r goes to line
    `address + w // ROW * row_step + r` of bank `w % ROW`.
    """

    NOWHERE = 0
    SCRATCH = auto()
    TOKEN_VECTORS = auto()  # v is the token's ordinal, and r is `repeat * repeat_step + row`
    REPEAT_VECTORS = auto()  # v is the repeat, and r is the row
    WINDOW = auto()
    SHIFTED = auto()  # as SCRATCH, of a reduction, whose element is `w` further


@record(kw_only=True)
class Vector(Instruction):
    """`finish(a * b ± c)`, a row at a time: for each repeat, for each token, for each row of `length + z` elements.

    It takes `y + tokens` tokens, at least one: those from number `x` on, or else the `routed` ones in ascending order.
    Lanes past the length give zero, and take no part in a reduction or a pick. A result may replace an operand row
    for row, but overlaps none in any other way. A pick has one repeat.

    A row saturates if `a * b ± c` is too large for its integer, or else has the highest exponent. None that goes into a
    function does: those level off well before.

    With `nibbles`, c is an element whose number is a multiple of four. That word and the three after it, as they were
    loaded, give each lane an unsigned integer of four bits, lowest first. Only an engine of ROW lanes has this.
    """

    engine = Engine.VECTOR

    a: Operand
    b: Operand
    c: Operand
    b_constant: Word = 0
    c_constant: Word = 0
    subtract: bool = False
    nibbles: bool = False
    finish: Finish = Finish.NONE
    target: Target = Target.SCRATCH
    result: Rows = Rows()
    mxfp8: bool = False  # a block for the array is rounded to MXFP8's values
    length: Count
    repeats: Count = 1
    tokens: Small = 0
    routed: bool = False
    point: Small = 0
    rank: Small = 0
    first_index: Count = 0  # unless it is zero, a pick stands only if it beats the token's latest


class State(IntEnum):
    """Where a KDA state comes from or goes."""

    NOWHERE = 0
    QUEUE = auto()
    KEPT = auto()  # the kept words from `address + w` on


@record(kw_only=True)
class Recur(Instruction):
    """Takes the `y` tokens from number `x` on through each of `heads` KDA heads in turn.

    Row r of head h of token t is at `base + (h * rows + r) * row_step + t`, with whole rows for each head. `beta` has
    an element for each head, from `first_head` on. If `z`, the first token's position, is zero, the state starts from
    zero and is not read. With no tokens, the state only moves from its source to its sink. The unit is square.
    """

    engine = Engine.KDA

    heads: Count
    first_head: Lane = 0
    q: Address
    k: Address
    v: Address
    alpha: Address
    beta: Address
    result: Address
    row_step: Address
    source: State
    sink: State
    address: Count = 0


@record(kw_only=True)
class Blend(Instruction):
    """Mixes `sources` AttnRes sources for each of the first `y` tokens.

    Row r of source s of token t is at `first + (s * rows + r) * row_step + t`. The query's rows lie end to end.
    A single token's mix may take several instructions: the one that `opens` it reads the query, and the one that
    `closes` it writes the result.
    """

    engine = Engine.ATTNRES

    sources: Count
    first: Address
    query: Address
    result: Address
    row_step: Address
    opens: bool = True
    closes: bool = True


# An instruction's place here is its opcode.
KINDS: tuple[type[Instruction], ...] = (Scalar, LoadWeights, LoadRows, Load, Store, Matrix, Vector, Recur, Blend)
