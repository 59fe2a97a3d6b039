"""The MAC array's parameters, number formats and ports."""

import re
from typing import ClassVar, Literal, Self

from pydantic import Field as Choice
from pydantic import field_validator, model_validator

from ..formats.arithmetic import AccumulatorFormat, ProductFormat
from ..formats.blocks import EXPONENT_BITS, ceil_log2
from ..formats.mx import FP4, FP8, MX_BLOCK, SCALE_BIAS, SCALE_BITS
from ..formats.weights import CODE_BITS, INT_SCALE_BITS
from ..params import Arithmetic, UnitParams, arithmetic_choice, registered_ports_choice
from ..streams import Bus, Field, Stream, exponent_field, on_bus
from .stages import FEWEST_STAGES, MOST_STAGES, PORT_CYCLES, latency_property

SEGMENT_ROWS = MX_BLOCK
MAX_MULTIPLY_ADDS = 65_536
MAX_SUMS = 2048
# What turns an E8M0 byte into the exponent of an element read as an integer.
FP4_EXPONENT_OFFSET = FP4.unit_exponent - SCALE_BIAS
FP8_EXPONENT_OFFSET = FP8.unit_exponent - SCALE_BIAS


class MacParams(UnitParams):
    """A rows × cols array that multiplies 4-bit weight tiles by activation vectors."""

    kind: ClassVar[str] = "mac"

    rows: int = Choice(default=64, ge=1, le=1024, description="inputs summed per cycle")
    cols: int = Choice(default=16, ge=1, le=1024, description="outputs computed at once")
    weights: Literal["int4", "mxfp4", "both"] = Choice(default="both", description="weight formats built in")
    activations: str = Choice(default="int16", examples=["int8 to int24, or mxfp8"], description="activation format")
    batch: int = Choice(default=1, ge=1, le=64, description="vectors that share each weight tile")
    wide_weights: bool = Choice(default=False, description="8-bit and 16-bit weights too, in two and four passes")
    output_bits: int = Choice(default=24, ge=8, le=32, description="width of a result mantissa")
    pipeline: int = Choice(
        default=FEWEST_STAGES, ge=FEWEST_STAGES, le=MOST_STAGES, description="stages; more allow a faster clock"
    )
    registered_ports: bool = registered_ports_choice()
    bus: Bus = Choice(default="native", description="a port for each field, or AXI4-Stream")
    arithmetic: Arithmetic = arithmetic_choice()

    @field_validator("activations")
    @classmethod
    def _check_activations(cls, name: str) -> str:
        if name == "mxfp8":
            return name
        match = re.fullmatch(r"int([1-9][0-9]{0,8})", name)
        if not match:
            raise ValueError("is not a known format")
        if not 8 <= int(match[1]) <= 24:
            raise ValueError("is too wide" if int(match[1]) > 24 else "is too narrow")
        return name

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.multiply_adds > MAX_MULTIPLY_ADDS:
            raise ValueError(
                f"rows × cols × batch is {self.multiply_adds:,}; keep it at or under {MAX_MULTIPLY_ADDS:,}"
            )
        if self.cols * self.batch > MAX_SUMS:
            raise ValueError(f"cols × batch is {self.cols * self.batch:,}; keep it at or under {MAX_SUMS:,}")
        if self.wide_weights and not self.has_int4:
            raise ValueError("wide_weights=true runs on the integer path; choose weights=int4 or weights=both")
        return self

    @property
    def multiply_adds(self) -> int:
        return self.rows * self.cols * self.batch

    @property
    def has_int4(self) -> bool:
        return self.weights != "mxfp4"

    @property
    def has_mxfp4(self) -> bool:
        return self.weights != "int4"

    @property
    def has_mxfp8(self) -> bool:
        return self.activations == "mxfp8"

    @property
    def has_nan(self) -> bool:
        return self.has_mxfp4 or self.has_mxfp8

    @property
    def activation_bits(self) -> int:
        """Width inside the array, where an FP8 element is an exact integer."""
        return FP8.integer_bits if self.has_mxfp8 else int(self.activations.removeprefix("int"))

    @property
    def segments(self) -> tuple[range, ...]:
        """The runs of rows that are summed before a scale is applied."""
        return tuple(range(row, min(row + SEGMENT_ROWS, self.rows)) for row in range(0, self.rows, SEGMENT_ROWS))

    @property
    def scale_bits(self) -> int:
        return INT_SCALE_BITS if self.has_int4 else SCALE_BITS

    @property
    def dot_bits(self) -> int:
        return self.activation_bits + CODE_BITS + ceil_log2(len(self.segments[0]))

    @property
    def scale_product(self) -> ProductFormat:
        return ProductFormat(self.dot_bits, INT_SCALE_BITS)

    @property
    def accumulator(self) -> AccumulatorFormat:
        # The passes of a small 16-bit weight cancel in their top twelve bits.
        cancelled_bits = 3 * CODE_BITS if self.wide_weights else 0
        return AccumulatorFormat(
            terms=len(self.segments),
            term_bits=self.scale_product.bits if self.has_int4 else self.dot_bits,
            exponent_bits=EXPONENT_BITS + 2,
            precision=self.output_bits + 6 + cancelled_bits,
        )

    @latency_property
    def latency(self) -> int:
        """Cycles from a sum's last tile to its result."""
        return self.pipeline + PORT_CYCLES * self.registered_ports

    @property
    def size_label(self) -> str:
        return f"{self.rows}x{self.cols}"

    @property
    def parallelism(self) -> tuple[int, str]:
        return self.multiply_adds, "multiply-add"

    @property
    def timing(self) -> dict[str, int]:
        return {"per weight tile": 1, "from the last tile to its result": self.latency}

    @property
    def streams(self) -> tuple[Stream, ...]:
        return on_bus(
            self.bus,
            Stream("weights", "in", self._weight_fields()),
            Stream("activations", "in", self._activation_fields()),
            Stream("results", "out", self._result_fields()),
        )

    def _weight_fields(self) -> tuple[Field, ...]:
        per_segment = (self.cols, len(self.segments))
        scales = {
            "int4": "scale of each column and segment",
            "mxfp4": "E8M0 scale of each column and segment",
            "both": "scale of each column and segment; for MXFP4, an E8M0 byte in the low bits",
        }[self.weights]
        fields = [
            Field("codes", CODE_BITS, "one weight per column and row", (self.cols, self.rows)),
            Field("scales", self.scale_bits, scales, per_segment, signed=self.has_int4),
        ]
        if self.has_int4:
            fields.append(Field("zeros", CODE_BITS, "zero point of each column and segment", per_segment))
        fields.append(exponent_field("exponent", "power of two that multiplies the whole tile"))
        if self.weights == "both":
            fields.append(Field("mxfp4", 1, "the tile is MXFP4, not INT4"))
        if self.wide_weights:
            fields.append(Field("nibble", 2, "which nibble of wider codes and zero points this is; 0 is lowest"))
        return (*fields, Field("last", 1, "the tile completes these columns' sums"))

    def _activation_fields(self) -> tuple[Field, ...]:
        per_row, per_segment = (self.batch, self.rows), (self.batch, len(self.segments))
        if self.has_mxfp8:
            return (
                Field("codes", FP8.bits, "E4M3 element of each vector and row", per_row),
                Field("scales", SCALE_BITS, "E8M0 scale of each vector and segment", per_segment),
            )
        return (
            Field("mantissas", self.activation_bits, "input of each vector and row", per_row, signed=True),
            exponent_field("exponents", "exponent of each vector and segment", per_segment),
        )

    def _result_fields(self) -> tuple[Field, ...]:
        per_column = (self.batch, self.cols)
        fields = (
            Field("mantissas", self.output_bits, "sum of each vector and column", per_column, signed=True),
            exponent_field("exponents", "exponent that each vector's columns share", (self.batch,)),
            Field("overflow", 1, "a sum of this vector saturated", (self.batch,)),
        )
        nan = Field("nan", 1, "the sum met a NaN code or scale, and reads as zero", per_column)
        return (*fields, nan) if self.has_nan else fields
