"""The KDA unit's parameters, number formats and ports."""

from enum import IntEnum
from typing import Any, ClassVar, Literal, Self

from pydantic import Field as Choice
from pydantic import model_validator

from ..formats.arithmetic import ProductFormat
from ..formats.blocks import EXPONENT_BITS, ceil_div, ceil_log2
from ..params import Arithmetic, UnitParams, arithmetic_choice, memory_ports_choice, registered_ports_choice
from ..streams import Bus, Field, Stream, exponent_field, on_bus
from .kda_stages import kda_schedule
from .stages import PORT_CYCLES, Schedule, pipeline_choice

# Decay and update are added with these extra bits and rounded once. Rounding the decay on its own
# would stop small elements from ever decaying.
GUARD_BITS = 4
INNER_EXPONENT_BITS = EXPONENT_BITS + 3
MAX_STATE_ELEMENTS = 1 << 28


class KdaOp(IntEnum):
    """What a command does to one head's stored state."""

    STEP = 0
    CLEAR = 1
    SAVE = 2
    LOAD = 3


def _default_lanes(choices: dict[str, Any]) -> int:
    key_dim = choices.get("key_dim", 1)
    divisors = (lanes for lanes in range(1, key_dim + 1) if key_dim % lanes == 0)
    return min(divisors, key=lambda lanes: max(lanes / 32, 32 / lanes))


class KdaParams(UnitParams):
    """The state update of Kimi Delta Attention: decay, delta correction, rank-1 update and read-out."""

    kind: ClassVar[str] = "kda"

    heads: int = Choice(default=2, ge=1, le=8192, description="heads whose state is stored")
    key_dim: int = Choice(default=32, ge=1, le=256, description="rows of a head's state")
    value_dim: int = Choice(default=32, ge=1, le=256, description="columns of a head's state")
    lanes: int = Choice(
        default_factory=_default_lanes,
        ge=1,
        le=1024,
        description="state elements updated per cycle; by default, the divisor of key_dim nearest to 32",
    )
    state_bits: int = Choice(default=24, ge=12, le=32, description="width of a state mantissa, a decay and beta")
    vector_bits: int = Choice(default=20, ge=8, le=24, description="width of a q, k, v or output mantissa")
    state: Literal["sram", "stream"] = Choice(
        default="sram", description="keep the state in a macro, or take it in and give it back on ports"
    )
    pipeline: int = pipeline_choice()
    registered_ports: bool = registered_ports_choice()
    memories_ports: int = memory_ports_choice()
    bus: Bus = Choice(default="native", description="a port for each field, or AXI4-Stream")
    arithmetic: Arithmetic = arithmetic_choice()

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.lanes > self.key_dim * self.value_dim:
            raise ValueError(
                f"lanes={self.lanes} is more than a head holds; choose at most {self.key_dim * self.value_dim}"
            )
        if self.lanes != self.key_lanes * self.columns:
            raise ValueError(
                f"lanes={self.lanes} would split a column; above key_dim choose a multiple of it, "
                f"such as {self.key_dim * self.columns}"
            )
        elements = self.heads * self.key_dim * self.value_dim
        if elements > MAX_STATE_ELEMENTS:
            raise ValueError(f"the state has {elements:,} elements; keep it at or under {MAX_STATE_ELEMENTS:,}")
        return self

    @property
    def key_lanes(self) -> int:
        """Elements of one column in a state word."""
        return min(self.lanes, self.key_dim)

    @property
    def columns(self) -> int:
        """Columns side by side in a state word."""
        return self.lanes // self.key_lanes

    @property
    def words_per_column(self) -> int:
        return ceil_div(self.key_dim, self.key_lanes)

    @property
    def column_groups(self) -> int:
        return ceil_div(self.value_dim, self.columns)

    @property
    def words_per_head(self) -> int:
        return self.words_per_column * self.column_groups

    @property
    def decayed_bits(self) -> int:
        return self.state_bits + GUARD_BITS

    @property
    def addend_bits(self) -> int:
        """Decayed state and correction at the new exponent, which leaves each half of the range."""
        return self.decayed_bits - 1

    @property
    def decay_product(self) -> ProductFormat:
        return ProductFormat(self.state_bits, self.state_bits + 1, self.state_bits - GUARD_BITS)

    @property
    def read_product(self) -> ProductFormat:
        """A state element times its k or q."""
        return ProductFormat(self.state_bits, self.vector_bits, self.vector_bits - 2)

    @property
    def read_sum_bits(self) -> int:
        return self.read_product.bits + ceil_log2(self.key_dim)

    @property
    def error_precision(self) -> int:
        """Bits kept of the larger of v and its prediction."""
        return self.state_bits + 1

    @property
    def beta_product(self) -> ProductFormat:
        return ProductFormat(self.error_precision + 2, self.state_bits + 1, self.state_bits - 2 * GUARD_BITS)

    @property
    def update_product(self) -> ProductFormat:
        return ProductFormat(self.addend_bits, self.vector_bits, self.vector_bits - 1)

    @property
    def schedule(self) -> Schedule:
        products = self.decay_product, self.read_product, self.beta_product, self.update_product
        return kda_schedule(self.pipeline, self.key_lanes, self.columns, *products)

    @property
    def decayed_queue_depth(self) -> int:
        """The words that are decayed, at full rate, before the first of them is updated."""
        return self.words_per_column - 1 + len(self.schedule.registers("predict_rows", "dequeue"))

    @property
    def operand_queue_depth(self) -> int:
        """The parts of k and q that wait likewise. If a column is one word, all words of a head share theirs."""
        words = self.words_per_column - 1 + self.schedule.stage_of("dequeue")
        return words if self.words_per_column > 1 else ceil_div(words + self.column_groups - 1, self.column_groups)

    @property
    def state_latency(self) -> int:
        """Cycles from a state word entering the core to its new value leaving."""
        has_ports = self.registered_ports and self.state == "stream"
        return self.words_per_column + self.schedule.stage_of("round") + PORT_CYCLES * has_ports

    @property
    def cycles_per_head(self) -> int:
        if self.state == "stream":
            return self.words_per_head
        # A command starts with one cycle of SRAM read, and waits if a word of a tiny head is not yet written.
        return max(self.words_per_head + 1, self.state_latency + 2)

    @property
    def latency(self) -> int:
        """Cycles from an idle unit being offered a token to that token's output."""
        waits = (self.words_per_head - 1) + (self.words_per_column - 1) + (self.state == "sram")
        return waits + len(self.schedule.cuts) + PORT_CYCLES * self.registered_ports

    @property
    def size_label(self) -> str:
        return f"{self.key_dim}x{self.value_dim}"

    @property
    def parallelism(self) -> tuple[int, str]:
        return self.lanes, "lane"

    @property
    def timing(self) -> dict[str, int]:
        return {
            "per head and token": self.cycles_per_head,
            "from a token's arrival to its output": self.latency,
        }

    @property
    def token_fields(self) -> tuple[Field, ...]:
        keys, values = (self.key_dim,), (self.value_dim,)
        return (
            Field("q", self.vector_bits, "query", keys, signed=True),
            exponent_field("q_exponent", "exponent of q"),
            Field("k", self.vector_bits, "key", keys, signed=True),
            exponent_field("k_exponent", "exponent of k"),
            Field("v", self.vector_bits, "value", values, signed=True),
            exponent_field("v_exponent", "exponent of v"),
            Field("alpha", self.state_bits, "decay of each key channel, as a fraction", keys),
            Field("beta", self.state_bits, "strength of the update, as a fraction"),
        )

    @property
    def streams(self) -> tuple[Stream, ...]:
        word = (
            Field("mantissas", self.state_bits, "one state word", (self.columns, self.key_lanes), signed=True),
            exponent_field("exponents", "exponent of each column, alike in all its words", (self.columns,)),
        )
        output = (
            Field("mantissas", self.vector_bits, "read-out of the new state", (self.value_dim,), signed=True),
            exponent_field("exponent", "exponent of the read-out"),
            Field("overflow", 1, "the read-out, or a state column's exponent, saturated"),
        )
        command = (
            Field("op", 2, ", ".join(f"{op.value} {op.name.lower()}" for op in KdaOp)),
            Field("head", max(1, ceil_log2(self.heads)), "the head to work on"),
            Field("commit", 1, "a step stores its new state"),
        )
        return on_bus(
            self.bus,
            Stream("commands", "in", command + self.token_fields)
            if self.state == "sram"
            else Stream("tokens", "in", self.token_fields),
            Stream("state_in", "in", word),
            Stream("state_out", "out", word),
            Stream("outputs", "out", output),
        )
