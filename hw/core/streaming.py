"""A chip that keeps nothing of a model: its programs, small tensors, state and cache all stream from memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from ..formats.blocks import EXPONENT_BITS, ceil_div, ceil_log2
from ..formats.floats import FIXED_BITS, STORED_FLOAT_BYTES
from ..technology.cells import MACRO_MIN_DEPTH
from ..units.kda import KdaParams
from .isa import (
    OPERAND_SOURCES,
    Code,
    Condition,
    Finish,
    Format,
    Grows,
    Keeping,
    Op,
    Source,
    Space,
    Start,
    Target,
    VectorInstruction,
    Widths,
    code_bits,
    flat_fields,
)
from .machine import Machine

# The fetch program follows the header, and is read a page at a time.
PROGRAM_ADDRESS, PAGE_WORDS = 256, 64
# A copy of vector instructions must fit in their queue, or the data that they need would wait behind it for ever.
INSTRUCTIONS_PER_COPY = 32
QUEUE_WORDS = {Space.PARAMETERS: 64, Space.STATE: 64, Space.VECTOR_CODE: 2 * INSTRUCTIONS_PER_COPY}

INDEX_BITS, STEP_BITS, REPEAT_BITS, SIZE_BITS, STRIDE_BITS = 20, 24, 13, 28, 32
REGISTERS, TABLE_ENTRIES = 16, 40
MOST_PICKS, MOST_HEADS_TOGETHER, FEWEST_SOURCES = 64, 16, 9


def _word_bytes(bits: int) -> int:
    return 1 << ceil_log2(ceil_div(bits, 8))


def state_word_bits(kda: KdaParams) -> int:
    """A word of KDA state: its mantissas, and then its columns' exponents."""
    return kda.lanes * kda.state_bits + kda.columns * EXPONENT_BITS


def state_word_bytes(kda: KdaParams) -> int:
    """In memory, zeros fill it up to a power of two."""
    return _word_bytes(state_word_bits(kda))


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamingMachine(Machine):
    """Its logic follows from its units and depths alone, so it runs any programs that fit those.

    The cache on the chip holds a window of `positions`. Parameter operands take the next rows that were copied.
    """

    streams: ClassVar[bool] = True
    spaces: ClassVar[tuple[Space, ...]] = tuple(Space)
    operations: ClassVar[tuple[Op, ...]] = tuple(Op)

    @cached_property
    def vector_widths(self) -> Widths:
        depths, lane_bits = self.depths, ceil_log2(self.lanes)
        rows = ceil_log2(max(MACRO_MIN_DEPTH, depths.scratch, depths.cache_per_position, depths.activations))
        widths = {"step": STEP_BITS, "address": rows, "stride": rows, "length": INDEX_BITS + 1, "repeats": REPEAT_BITS}
        for name, sources in OPERAND_SOURCES.items():
            address = max(rows + lane_bits, self.floats.width * (Source.CONSTANT in sources))
            widths |= {f"{name}_source": code_bits(Source), f"{name}_address": address, f"{name}_stride": rows}
        choices = {"start": Start, "finish": Finish, "target": Target, "grows": Grows}
        widths |= {name: code_bits(kind) for name, kind in choices.items()}
        flags = ("a_scalar", "b_scalar", "c_scalar", "subtract", "packing", "parameter_point", "waits", "ends_position")
        return (*widths.items(), ("point", ceil_log2(FIXED_BITS)), ("slide", lane_bits + 1), *((f, 1) for f in flags))

    @cached_property
    def fetch_widths(self) -> Widths:
        choices = {"op": Op, "condition": Condition, "space": Space, "keeping": Keeping, "format": Format}
        widths = {name: code_bits(kind) for name, kind in choices.items()}
        widths |= dict.fromkeys(("d", "a", "b", "index"), REGISTERS.bit_length())
        widths |= {"entry": ceil_log2(TABLE_ENTRIES), "immediate": self.params.port_address_bits, "place": STEP_BITS}
        widths |= {"width": SIZE_BITS, "runs": INDEX_BITS + 1, "stride": SIZE_BITS, "point": ceil_log2(FIXED_BITS)}
        widths |= {"activation": ceil_log2(max(2, self.depths.activations))}
        return tuple((widths | dict.fromkeys(("reads_table", "pitch", "notifies"), 1)).items())

    @cached_property
    def vector_code(self) -> Code:
        return Code.pack(
            map(self._loaded_fields, range(len(self.vector_program)), self.vector_program), self.vector_widths
        )

    def _loaded_fields(self, step: int, instruction: VectorInstruction) -> dict[str, int]:
        """A constant travels in its operand's address. Addresses in memory are left to the fetch thread."""
        fields = flat_fields(instruction) | {"step": step}
        for name in OPERAND_SOURCES:
            if fields[f"{name}_source"] == Source.CONSTANT:
                fields[f"{name}_address"] = self.floats.pack(*self.constants[fields[f"{name}_address"]])
            elif fields[f"{name}_source"] == Source.PARAMETER:
                fields[f"{name}_address"] = fields[f"{name}_stride"] = 0
        return fields | ({"address": 0, "stride": 0} if instruction.target == Target.MEMORY else {})

    def word_bytes(self, space: Space) -> int:
        match space:
            case Space.PARAMETERS:
                return STORED_FLOAT_BYTES * self.lanes
            case Space.STATE:
                return state_word_bytes(self.kda) if self.kda else STORED_FLOAT_BYTES
            case Space.VECTOR_CODE | Space.FETCH_CODE:
                widths = self.vector_widths if space == Space.VECTOR_CODE else self.fetch_widths
                return _word_bytes(sum(width for _, width in widths))
            case _:
                return super().word_bytes(space)

    @property
    def signature(self) -> int:
        """The first word of any program for this machine. It has no other effect."""
        return self.fetch_code.words[0]

    @property
    def index_bits(self) -> int:
        return INDEX_BITS

    @property
    def step_bits(self) -> int:
        return STEP_BITS

    @property
    def slides(self) -> bool:
        return True

    @property
    def registers(self) -> int:
        return REGISTERS

    @property
    def factor_bits(self) -> int:
        return STRIDE_BITS
