"""Holds a chip's prediction against its simulation and its synthesis."""

from dataclasses import dataclass

from ..hw.core.chip import ChipParams
from ..hw.technology.mapping import RecipeName
from ..inputs.errors import ToolError
from ..models.cost.costs import DEFAULT_RECIPE
from ..toolchain.progress import Progress, quiet
from .chips.run_plans import Prompts
from .cost_fitting import logic_area
from .generation import build_rtl
from .prediction import PredictResult, predict
from .runs.decoding import run
from .synthesis.census import take_census
from .synthesis.libraries import open_library


@dataclass(frozen=True)
class PredictionCheck:
    predicted: PredictResult
    simulated_cycles_per_token: float
    synthesized_logic_um2: float
    synthesized_macro_um2: float

    @property
    def synthesized_um2(self) -> float:
        return self.synthesized_logic_um2 + self.synthesized_macro_um2

    @property
    def cycle_error(self) -> float:
        return (self.predicted.cycles_per_token or 0) / self.simulated_cycles_per_token - 1

    @property
    def area_error(self) -> float:
        return self.predicted.area_um2.total / self.synthesized_um2 - 1

    @property
    def logic_error(self) -> float:
        return self.predicted.area_um2.logic / self.synthesized_logic_um2 - 1


def check_prediction(
    design: ChipParams,
    *,
    tokens: Prompts | None = None,
    generate: int = 0,
    recipe: RecipeName = DEFAULT_RECIPE,
    progress: Progress = quiet,
) -> PredictionCheck:
    """Without `tokens`, the chip runs its model's own. It is mapped as `synthesize` maps it, but not timed."""
    simulated = run(design, tokens=tokens, generate=generate, progress=progress)
    if not (simulated.passed and simulated.cycles_per_token):
        raise ToolError(f"the chip's RTL differs from its exact model: {simulated.difference}")
    library = open_library(progress=progress)
    census = take_census(build_rtl(design, progress=progress), recipe, library, progress)
    macros = census.all_macro_bits * library.technology.macro_um2_per_bit
    predicted = predict(design, tokens=tokens, generate=generate, recipe=recipe)
    return PredictionCheck(predicted, simulated.cycles_per_token, logic_area(census, library), macros)
