"""Unit costs that were fitted to synthesis, and their file."""

import json
import os
from functools import cache
from pathlib import Path
from typing import Annotated, Final

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...hw.technology.mapping import EffortName
from ...inputs.errors import InputError
from ...inputs.files import parse_json, read_limited
from ...inputs.messages import show
from .gates import Gates

COSTS_FORMAT_VERSION = 1
MAX_COSTS_FILE_BYTES = 1 << 20
SHIPPED_COSTS = Path(__file__).with_name("nangate45.json")
DEFAULT_RECIPE: Final = "baseline"

Amount = Annotated[float, Field(ge=0, le=1e12)]
Factor = Annotated[float, Field(ge=1e-3, le=1e6)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class EffortCosts(_Record):
    """What one effort of mapping costs.

    A stage's delay is `stage_ns`, plus its steps' rough delays times the factors for `adders` and other `logic`.
    `error` is the root mean square of the fit's relative errors. `area` scales the logic other than flip-flops.
    """

    adders: Factor
    logic: Factor
    stage_ns: Amount = 0.0
    error: Amount = 0.0
    area: Factor = 1.0


class RecipeCosts(_Record):
    """µm² for each of `Gates`, by kind of module. A kind that was not fitted takes the `usual` ones.

    Leakage and the pins' load are means over the cells that the fit's designs were mapped to.
    A file that was fitted without a timer has no `efforts`.
    """

    usual_um2: dict[str, Amount]
    kinds_um2: dict[str, dict[str, Amount]]
    leakage_nw_per_um2: Amount
    load_ff_per_um2: Amount
    efforts: dict[EffortName, EffortCosts] = {}

    def area_um2(self, kind: str, gates: Gates) -> float:
        costs = self.usual_um2 | self.kinds_um2.get(kind, {})
        return sum(costs.get(name, 0.0) * count for name, count in zip(Gates._fields, gates, strict=True))


class UnitCosts(_Record):
    """What one cell library charges, by recipe."""

    library: str
    tools: dict[str, str]
    macro_um2_per_bit: Amount
    voltage_v: Amount
    clock_pin_ff: Amount
    recipes: dict[str, RecipeCosts]

    def of(self, recipe: str) -> RecipeCosts:
        if recipe not in self.recipes:
            raise InputError(
                f"the costs for {show(self.library)} have no recipe {show(recipe)}; "
                f"choose from {', '.join(self.recipes)}, or fit it with `kpugen fit-costs --recipe`"
            )
        return self.recipes[recipe]

    def to_json(self) -> str:
        """A line for each kind, so that two fits can be compared."""
        text = json.dumps({"format_version": COSTS_FORMAT_VERSION, **self.model_dump()}, indent=1, ensure_ascii=False)
        return text.replace("{\n     ", "{").replace(",\n     ", ", ").replace("\n    }", "}") + "\n"


def rounded(cost: float) -> float:
    """A file holds four significant digits."""
    return float(f"{cost:.4g}")


CostsSource = UnitCosts | str | os.PathLike[str] | None


def load_costs(source: CostsSource = None) -> UnitCosts:
    """A file that `fit_costs` wrote or, by default, the costs for Nangate45."""
    if isinstance(source, UnitCosts):
        return source
    return _shipped() if source is None else _read(Path(source))


@cache
def _shipped() -> UnitCosts:
    return _read(SHIPPED_COSTS)


def _read(path: Path) -> UnitCosts:
    fix = "give a file that `kpugen fit-costs` wrote"
    entries = parse_json(read_limited(path, MAX_COSTS_FILE_BYTES, "unit costs"), path)
    version = entries.get("format_version")
    if not isinstance(version, int):
        raise InputError(f"{path} has no format_version; {fix}")
    if version != COSTS_FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {show(version)}, and this kpugen reads {COSTS_FORMAT_VERSION}; upgrade kpugen"
        )
    try:
        costs = UnitCosts.model_validate(entries)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(show, problem["loc"]))
        raise InputError(f"{path}: {place} is not valid ({problem['msg'].lower()}); {fix}") from None
    for name, recipe in costs.recipes.items():
        if recipe.efforts and "none" not in recipe.efforts:
            raise InputError(f"{path}: recipe {show(name)} lacks the effort none; {fix}")
        unknown = {key for each in (recipe.usual_um2, *recipe.kinds_um2.values()) for key in each} - {*Gates._fields}
        if unknown:
            known = ", ".join(Gates._fields)
            raise InputError(f"{path}: recipe {show(name)} has a cost for {show(min(unknown))}; choose from {known}")
    return costs
