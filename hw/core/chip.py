"""A decode chip's parameters and ports."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field as Choice
from pydantic import field_validator, model_validator

from ..formats.mx import FP8
from ..params import Arithmetic, UnitParams, arithmetic_choice, memory_ports_choice
from ..streams import Bus, Field, Stream
from ..units.mac import MacParams
from ..units.mac_stages import CoreMacParams
from ..units.stages import FEWEST_CORE_STAGES, pipeline_choice

START_COMMAND, DONE_RESPONSE = 1, 0xD0DE
STATUS_DONE, STATUS_BAD_HEADER, STATUS_BAD_TOKEN = 0x600DD00D, 0xBAD00001, 0xBAD00002
STATUS_END_TOKEN = 0x600D0E0D
MAX_KEPT_KIB, WIDEST_AXI_BITS = 16_384, 1024
MAX_POSITIONS, MOST_KEPT_POSITIONS = 1 << 20, 4096
# These have no weights of their own, so a seed gives them some.
SEEDED_MODELS = ("nano", "k3-mini", "kimi-k3")
BUILT_IN_MODELS = (*SEEDED_MODELS, "k3-tales")
# Each has a key of its own under `dense`.
MATRIX_KINDS = ("attention", "blocks", "routers", "experts", "head")
# In place of a file of text, this asks for text that the float model samples.
SAMPLED_TEXT = "sampled"

Rounding = Literal["nearest", "searched", "calibrated"]
KindFormat = Literal["auto", "int16", "int8", "int4", "mxfp4"]


def _power_of_two(default: int, low: int, high: int, description: str) -> Any:
    examples = [f"a power of two from {low} to {high}"]
    return Choice(default=default, ge=low, le=high, examples=examples, description=description)


class ChipParams(UnitParams):
    """A whole decoder, from the embedding look-up to the argmax, run by a compiled program."""

    kind: ClassVar[str] = "chip"

    model: str = Choice(
        default="nano",
        min_length=1,
        examples=["nano, k3-mini, k3-tales, kimi-k3, a nano image, a checkpoint's folder or name, or a config"],
        description="the model to run",
    )
    dense: Literal["int16", "int8", "int4", "mxfp4"] = Choice(
        default="int16", description="format of a checkpoint's matrices, but for experts that are MXFP4 already"
    )
    dense_group: int = _power_of_two(128, 32, 128, "inputs that share the scale of an integer weight")
    dense_rounding: Rounding = Choice(default="nearest", description="how scales and codes are chosen")
    dense_calibration: str = Choice(
        default=SAMPLED_TEXT,
        min_length=1,
        examples=[f"{SAMPLED_TEXT}, or a text file"],
        description="the text for `calibrated` rounding",
    )
    dense_attention: KindFormat = Choice(default="auto", description="format of attention's matrices, if not `dense`")
    dense_blocks: KindFormat = Choice(default="auto", description="of dense blocks, shared experts and latent matrices")
    dense_routers: KindFormat = Choice(default="auto", description="of the routers")
    dense_experts: KindFormat = Choice(default="auto", description="of the routed experts; `auto` keeps MXFP4 ones")
    dense_head: KindFormat = Choice(default="auto", description="of the head")
    expert_activations: Literal["int", "mxfp8"] = Choice(
        default="int", description="what a checkpoint's routed experts take: as `mac.activations`, or rounded to MXFP8"
    )
    program: Literal["auto", "memory"] = Choice(
        default="auto", description="`memory` keeps no state on a checkpoint's chip, and leaves room for other models"
    )
    state_kept_kib: int = Choice(
        default=256,
        ge=0,
        le=MAX_KEPT_KIB,
        description="most KiB of a checkpoint's small tensors, state and cache that are kept on the chip",
    )
    mac_rows: int = _power_of_two(32, 32, 256, "inputs summed per cycle")
    mac_cols: int = _power_of_two(32, 1, 128, "outputs computed at once")
    mac_batch: int = _power_of_two(1, 1, 64, "tokens, or attention heads, that share a tile of weights in one cycle")
    mac_activations: str = Choice(default="int20", examples=["int8 to int24"], description="activation format")
    mac_queue: int = Choice(
        default=2, ge=0, le=16, description="products that can wait for the array, beyond two; at most 5 count"
    )
    step_tokens: int = Choice(default=1, ge=1, le=256, description="most tokens that share one reading of the weights")
    step_sequences: int = Choice(default=1, ge=1, le=256, description="most sequences that have tokens in one step")
    kda_lanes: int = Choice(default=32, ge=1, le=1024, description="most state elements updated per cycle")
    kda_state_bits: int = Choice(default=24, ge=12, le=30, description="width of a state mantissa")
    kda_vector_bits: int = Choice(default=20, ge=8, le=24, description="width of a q, k, v or output mantissa")
    attnres_lanes: int = _power_of_two(32, 1, 128, "most values mixed per cycle")
    attnres_vector_bits: int = Choice(default=20, ge=8, le=24, description="width of a mixed mantissa")
    vector_lanes: int = _power_of_two(32, 4, 128, "most elements per cycle in the vector engine")
    vector_bits: int = Choice(default=22, ge=18, le=26, description="width of a mantissa in the vector engine")
    cache_bits: int = Choice(default=16, ge=8, le=26, description="width of an integer in the attention cache")
    cache_positions: int = Choice(
        default=MOST_KEPT_POSITIONS, ge=1, le=MAX_POSITIONS, description="most positions in a sequence"
    )
    cache_window: int = Choice(
        default=64, ge=1, le=MOST_KEPT_POSITIONS, description="positions that are attended to at a time"
    )
    weights_kept_kib: int = Choice(
        default=MAX_KEPT_KIB,
        ge=0,
        le=MAX_KEPT_KIB,
        examples=[f"0 to {MAX_KEPT_KIB}, none or all"],
        description="most KiB of weight matrices kept between tokens",
    )
    weights_prefetch_kib: int = Choice(
        default=10, ge=1, le=4096, description="KiB of codes in the ring for the others, unless a panel needs more"
    )
    port_bits: int = _power_of_two(128, 128, 2048, "width of the memory port")
    port_address_bits: int = Choice(default=36, ge=32, le=48, description="width of a byte address")
    pipeline: int = pipeline_choice(FEWEST_CORE_STAGES)
    memories_ports: int = memory_ports_choice()
    bus: Bus = Choice(default="native", description="nano-kpu's ports, or an AXI4 manager and AXI4-Lite registers")
    arithmetic: Arithmetic = arithmetic_choice()

    @classmethod
    def key_of(cls, field: str) -> str:
        return field if field == "expert_activations" else field.replace("_", ".", 1)

    @field_validator("dense_group", "mac_rows", "mac_cols", "mac_batch", "attnres_lanes", "vector_lanes", "port_bits")
    @classmethod
    def _check_power_of_two(cls, size: int) -> int:
        if size & (size - 1):
            raise ValueError("is not a power of two")
        return size

    @field_validator("mac_activations")
    @classmethod
    def _check_activations(cls, name: str) -> str:
        if name not in (f"int{bits}" for bits in range(8, 25)):
            raise ValueError("is not a format that a chip has")
        return name

    @field_validator("weights_kept_kib", mode="before")
    @classmethod
    def _read_capacity(cls, capacity: Any) -> Any:
        return {"none": 0, "all": MAX_KEPT_KIB}.get(capacity, capacity) if isinstance(capacity, str) else capacity

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.vector_lanes > self.mac_rows:
            raise ValueError(f"vector.lanes={self.vector_lanes} is more than mac.rows={self.mac_rows}; change either")
        for field in ("kda_vector_bits", "attnres_vector_bits", "cache_bits"):
            if (bits := getattr(self, field)) > self.vector_bits:
                raise ValueError(
                    f"{self.key_of(field)}={bits} is more than vector.bits; choose at most {self.vector_bits}"
                )
        if self.bus == "axi" and self.port_bits > WIDEST_AXI_BITS:
            raise ValueError(f"port.bits={self.port_bits} is more than AXI allows; choose at most {WIDEST_AXI_BITS}")
        if self.expert_activations == "mxfp8" and self.mac.activation_bits < FP8.integer_bits:
            raise ValueError(
                f"mac.activations={self.mac_activations} cannot hold MXFP8; choose int{FP8.integer_bits} or wider"
            )
        return self

    @property
    def mac(self) -> MacParams:
        """The array for nano's format. The compiler adds what a checkpoint needs."""
        return CoreMacParams(
            rows=self.mac_rows,
            cols=self.mac_cols,
            batch=self.mac_batch,
            weights="int4",
            activations=self.mac_activations,
            output_bits=self.float_bits,
            pipeline=self.pipeline,
        )

    @property
    def kind_formats(self) -> dict[str, str]:
        """The kinds of matrix that have a format of their own."""
        return {kind: form for kind in MATRIX_KINDS if (form := getattr(self, f"dense_{kind}")) != "auto"}

    @property
    def calibration_file(self) -> str | None:
        return None if self.dense_calibration == SAMPLED_TEXT else self.dense_calibration

    @property
    def is_from_first_release(self) -> bool:
        """A generated design file states every choice, and those of the first release had none for a step."""
        return {
            "model",
            "program",
            "bus",
            "mac_queue",
        } <= self.model_fields_set and "step_tokens" not in self.model_fields_set

    @property
    def stored_cache_bits(self) -> int:
        """The cache takes the place of weights in the array, which has none wider than 16 bits."""
        return min(self.cache_bits, 16)

    @property
    def float_bits(self) -> int:
        """A mantissa and its exponent share a 32-bit word."""
        return min(self.vector_bits, 24)

    @property
    def port_bytes(self) -> int:
        return self.port_bits // 8

    @property
    def size_label(self) -> str:
        return f"{self.mac_rows}x{self.mac_cols}"

    @property
    def parallelism(self) -> tuple[int, str]:
        return 1, "chip"

    @property
    def timing(self) -> dict[str, int]:
        return {}

    @property
    def streams(self) -> tuple[Stream, ...]:
        """nano-kpu's ports. With `bus=axi` they lie inside the top module."""
        request = (
            Field("write", 1, "a write, which gets no reply"),
            Field("addr", self.port_address_bits, f"byte address, a multiple of {self.port_bytes}"),
            Field("wdata", self.port_bits, "data to write"),
            Field("wstrb", self.port_bytes, "the bytes to write"),
        )
        return (
            Stream("cmd", "in", (Field("data", 32, f"{START_COMMAND} starts a run; other values are ignored"),)),
            Stream("rsp", "out", (Field("data", 32, f"0x{DONE_RESPONSE:X} once the status write was accepted"),)),
            Stream("mem_req", "out", request),
            Stream("mem_rsp", "in", (Field("rdata", self.port_bits, "a read's data, in the order of the requests"),)),
        )


# The choices under `dense`, which decide how a checkpoint's matrices are stored.
DENSE_FIELDS = tuple(field for field in ChipParams.model_fields if field.startswith("dense_"))
