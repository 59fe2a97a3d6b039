"""One core of a die, with its memories sized for the model that it serves."""

from dataclasses import dataclass

from ...hw.core.build import Build
from ...hw.core.chip import ChipParams
from ...networks.census import STATE_OPERATIONS
from .tasks import Block

# The synthesis recipe of a core's area and clock.
RECIPE = "area"


@dataclass(frozen=True, kw_only=True)
class CoreCosts:
    """On Nangate45, where its critical path allows `clock_mhz`. The watts are at 100 MHz.

    `macro_um2` includes the core's own `scratch_um2`. All the cores of a die together need `step_um2` of that, to hold
    a step's tokens. `matrix_watts` and `vector_watts` are what the array with its feed, or the other units, add to
    `idle_watts`.
    """

    clock_mhz: float
    logic_um2: float
    macro_um2: float
    scratch_um2: float
    step_um2: float
    leakage_watts: float
    idle_watts: float
    matrix_watts: float
    vector_watts: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Core:
    """A step is its `blocks`, and the `replay` takes the state through accepted drafts.

    It has room for `kept_weight_bytes`, and for `kept_state_bytes` of small tensors, state and cache.
    `vector_operations` are a token's, with two for each lane in each cycle.
    """

    chip: ChipParams
    build: Build
    blocks: tuple[Block, ...]
    replay: tuple[Block, ...]
    kept_weight_bytes: float
    kept_state_bytes: float
    costs: CoreCosts
    vector_operations: float

    def rates(self, cycles_per_s: float) -> dict[str, float]:
        """Operations in a second, by `Hardware`'s names."""
        build = self.build
        array = 2 * cycles_per_s * build.mac.multiply_adds
        return {
            "fp4_rate": array,
            "mixed_rate": array,
            "byte_rate": array / 2,
            "wide_rate": array / 4,
            "state_rate": STATE_OPERATIONS * cycles_per_s * (build.kda.lanes if build.kda else 1),
            "vector_rate": 2 * cycles_per_s * build.vector_lanes,
        }
