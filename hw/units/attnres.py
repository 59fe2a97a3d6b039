"""The AttnRes engine's parameters, number formats and ports."""

import math
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import Field as Choice
from pydantic import model_validator

from ..formats.arithmetic import AccumulatorFormat, ProductFormat
from ..formats.blocks import EXPONENT_BITS, ceil_div, ceil_log2
from ..formats.tables import Table, fit_table
from ..params import Arithmetic, UnitParams, arithmetic_choice, memory_ports_choice, registered_ports_choice
from ..streams import Bus, Field, Stream, exponent_field, on_bus
from .attnres_stages import attnres_schedule
from .stages import FEWEST_CORE_STAGES, PORT_CYCLES, Schedule, latency_property, pipeline_choice

# Scores are in units of ln 2, so that a score's whole part is its weight's exponent.
SCORE_WHOLE_BITS = 20


def _default_lanes(choices: dict[str, Any]) -> int:
    return min(16, choices.get("width", 1))


@cache
def _norm_table(bits: int, gain: float) -> Table:
    return fit_table("rsqrt", bits, lambda x: gain / math.sqrt(1 + x), lambda x: gain / math.sqrt(2 + 2 * x))


@cache
def _weight_table(bits: int) -> Table:
    return fit_table("exp2", bits, lambda x: 2**x)


@cache
def _share_table(bits: int) -> Table:
    return fit_table("reciprocal", bits, lambda x: 1 / (1 + x))


class AttnResParams(UnitParams):
    """The softmax-weighted mix of residuals, scored on their RMS-normed copies."""

    kind: ClassVar[str] = "attnres"

    width: int = Choice(default=64, ge=1, le=65_536, description="values in a source")
    sources: int = Choice(default=9, ge=1, le=64, description="most sources in one mix")
    lanes: int = Choice(
        default_factory=_default_lanes,
        ge=1,
        le=1024,
        description="values per beat; by default 16, or width if less",
    )
    vector_bits: int = Choice(default=20, ge=8, le=24, description="width of a source, query or result mantissa")
    eps: float = Choice(default=1e-5, ge=1e-12, le=1, description="added to the mean square in the norm")
    pipeline: int = pipeline_choice()
    registered_ports: bool = registered_ports_choice()
    memories_ports: int = memory_ports_choice()
    bus: Bus = Choice(default="native", description="a port for each field, or AXI4-Stream")
    arithmetic: Arithmetic = arithmetic_choice()

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.lanes > self.width:
            raise ValueError(f"lanes={self.lanes} is more than a source holds; choose at most {self.width}")
        return self

    @property
    def beats(self) -> int:
        """Beats in a source, and in a result."""
        return ceil_div(self.width, self.lanes)

    @property
    def fraction_bits(self) -> int:
        """Precision of the norm, the score and the weights."""
        return self.vector_bits + 2

    @property
    def score_product(self) -> ProductFormat:
        """A value times itself or its query."""
        return ProductFormat(self.vector_bits, self.vector_bits)

    @property
    def dot_accumulator(self) -> AccumulatorFormat:
        return AccumulatorFormat(
            terms=1,
            term_bits=self.score_product.bits + ceil_log2(self.lanes),
            exponent_bits=EXPONENT_BITS + 2,
            precision=self.fraction_bits + 6,
        )

    @property
    def square_accumulator(self) -> AccumulatorFormat:
        """Starts from `width * eps`, so that the norm needs no addition of its own."""
        plain = self.dot_accumulator
        fraction, top = math.frexp(self.width * self.eps)
        start = int(math.ldexp(fraction, plain.precision))
        return AccumulatorFormat(plain.terms, plain.term_bits, plain.exponent_bits, plain.precision, start, top)

    @property
    def score_gain(self) -> tuple[float, int]:
        """`sqrt(width) / ln 2` as a factor from 1 to 2 and a power of two."""
        fraction, power = math.frexp(math.sqrt(self.width) / math.log(2))
        return 2 * fraction, power - 1

    @property
    def norm_table(self) -> Table:
        """The table of `score_gain`'s factor over `sqrt(1 + x)`, for an even exponent and then for an odd one."""
        return _norm_table(self.fraction_bits, self.score_gain[0])

    @property
    def weight_table(self) -> Table:
        return _weight_table(self.fraction_bits)

    @property
    def share_table(self) -> Table:
        return _share_table(self.fraction_bits)

    @property
    def norm_product(self) -> ProductFormat:
        """The normalized dot product times the norm table's output."""
        return ProductFormat(self.fraction_bits + 2, self.norm_table.output_bits, self.fraction_bits - 2)

    @property
    def score_bits(self) -> int:
        return SCORE_WHOLE_BITS + self.fraction_bits

    @property
    def weight_sum_bits(self) -> int:
        return self.weight_table.output_bits + ceil_log2(self.sources)

    @property
    def blend_product(self) -> ProductFormat:
        """A weight times a value, with three bits below the value's last."""
        return ProductFormat(self.weight_table.output_bits, self.vector_bits, self.fraction_bits - 3)

    @property
    def blend_bits(self) -> int:
        # A weight never reaches the top of its range, so neither does its product.
        return self.blend_product.bits - 1 + ceil_log2(self.sources)

    @property
    def share_product(self) -> ProductFormat:
        """The weighted sum times the reciprocal of the weights' sum."""
        return ProductFormat(self.blend_bits, self.share_table.output_bits, self.fraction_bits - 2)

    @property
    def schedule(self) -> Schedule:
        products = self.score_product, self.norm_product, self.blend_product, self.share_product
        return attnres_schedule(
            self.pipeline, self.lanes, products, (self.norm_table, self.weight_table, self.share_table)
        )

    @latency_property
    def score_latency(self) -> int:
        """Cycles from a source's last beat to its weight."""
        return self.schedule.stage_of("dequeue")

    @latency_property
    def latency(self) -> int:
        """Cycles from the last source's last beat to the result's first."""
        return len(self.schedule.cuts) + PORT_CYCLES * self.registered_ports

    @property
    def size_label(self) -> str:
        return f"{self.sources}x{self.width}"

    @property
    def parallelism(self) -> tuple[int, str]:
        return self.lanes, "lane"

    @property
    def timing(self) -> dict[str, int]:
        return {
            "per source": self.beats,
            "from the last source's last beat to the result's first": self.latency,
            "per result, while the next mix comes in": self.beats,
        }

    @property
    def streams(self) -> tuple[Stream, ...]:
        def beat(meaning: str) -> tuple[Field, ...]:
            mantissas = Field("mantissas", self.vector_bits, meaning, (self.lanes,), signed=True)
            return mantissas, exponent_field("exponent", "exponent of this beat")

        last_source = Field("last", 1, "the source is its mix's last; read on its final beat")
        overflow = Field("overflow", 1, "a score or this beat saturated, or the mix had too many sources")
        return on_bus(
            self.bus,
            Stream("sources", "in", (*beat("the next values of a source"), last_source)),
            Stream("queries", "in", beat("projection times norm gain, for the same channels")),
            Stream(
                "results",
                "out",
                (*beat("the next values of the mix"), overflow, Field("last", 1, "final beat")),
            ),
        )


class CoreAttnResParams(AttnResParams):
    """A chip's unit, which may have fewer stages."""

    pipeline: int = pipeline_choice(FEWEST_CORE_STAGES)
