"""Power from simulated gates, and the cost model's rates that follow from it. A rerun resumes."""

from dataclasses import dataclass

from kpugen.flows import predict
from kpugen.flows.cost_fitting import design_inventory
from kpugen.flows.generation import build_rtl
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.flows.synthesis.activity import CONTROL, Activity, Spending
from kpugen.flows.synthesis.libraries import open_library
from kpugen.flows.synthesis.power import PowerJob, PowerReport
from kpugen.hw import load_design
from kpugen.hw.params import UnitParams
from kpugen.hw.technology.cells import DEFAULT_CLOCK_MHZ
from kpugen.hw.technology.mapping import RecipeName
from kpugen.models.cost.costs import load_costs
from kpugen.models.cost.rate_fitting import Measured, PowerSample, fit_rates
from kpugen.models.cost.rates import RATES_FILE, SHIPPED_RATES, shipped_rates

from .pages import progress, publish

PAGE = "docs/power.md"
ERROR_LIMIT = 0.25
RECIPES: tuple[RecipeName, ...] = ("baseline", "area")
FITTED = ("mac", "kda", "attnres", "nano-lite", "nano")
HELD_OUT: tuple[tuple[str, RecipeName], ...] = (
    ("mac weights=int4", "area"),
    ("mac rows=8 cols=2 weights=int4 activations=int8 output_bits=12", "baseline"),
    ("k3-mini program=memory", "baseline"),
)


@dataclass(frozen=True)
class Simulated:
    text: str
    design: UnitParams
    recipe: RecipeName
    activity: Activity
    report: PowerReport


def simulate(text: str, recipe: RecipeName) -> Simulated:
    """What `synthesize` does for power, without timing the design."""
    progress(f"{text}, {recipe} recipe")
    design = load_design(*text.split())
    job = PowerJob(design, open_library(progress=progress), progress)
    activity = job.activity(build_rtl(design, progress=progress), recipe)
    return Simulated(text, design, recipe, activity, job.report(activity, DEFAULT_CLOCK_MHZ))


def run() -> bool:
    fitted = [simulate(text, recipe) for text in FITTED for recipe in RECIPES]
    rates = {
        recipe: fit_rates([_sample(each) for each in fitted if each.recipe == recipe], load_costs(), recipe)
        for recipe in RECIPES
    }
    SHIPPED_RATES.write_bytes(RATES_FILE.dump_json(rates, indent=1) + b"\n")
    shipped_rates.cache_clear()
    _publish_power(fitted)

    checked = [*fitted, *(simulate(*each) for each in HELD_OUT)]
    predicted = [predict(each.design, recipe=each.recipe).power_mw for each in checked]
    errors = [model.total / each.report.total_mw - 1 for each, model in zip(checked, predicted, strict=True)]
    rows = (
        (
            f"`{each.text}`",
            each.recipe,
            "yes" if each in fitted else "no",
            f"{each.report.total_mw:.4g}",
            f"{model.total:.4g}",
            f"{error:+.1%}",
        )
        for each, model, error in zip(checked, predicted, errors, strict=True)
    )
    header = ("design", "recipe", "in the fit", "`synth --power`, mW", "`predict`, mW", "error")
    publish("power-errors", markdown_table(header, rows), PAGE)
    return max(map(abs, errors)) <= ERROR_LIMIT


def _sample(simulated: Simulated) -> PowerSample:
    """The cost model counts a chip's control with its port's engines."""
    parts, states = simulated.activity.parts, {}
    for name, part in parts.items():
        control = parts[CONTROL] if name == "fetch" else None
        for is_busy, spent in ((True, part.busy), (False, part.idle)):
            if spent and name != CONTROL:
                both = spent.plus((control and (control.busy if is_busy else control.idle)) or Spending())
                share = part.share if is_busy else 1 - part.share
                states[name, is_busy] = Measured(share, both.switching, both.internal, both.macro_bits)
    return PowerSample(design_inventory(simulated.design), sum(part.mean.clock for part in parts.values()), states)


def _publish_power(designs: list[Simulated]) -> None:
    def row(each: Simulated) -> tuple[str, ...]:
        power = each.report
        kinds = power.leakage_mw, power.switching_mw, power.internal_mw, power.clock_mw, power.macros_mw, power.total_mw
        energy = (
            f"{power.energy_uj_per_token:.3g} µJ per token"
            if power.tokens
            else f"{power.energy_pj_per_operation:.3g} pJ per {power.operation}"
        )
        return f"`{each.text}`", each.recipe, *(f"{value:.1f}" for value in kinds), energy

    header = ("design", "recipe", "leakage", "switching", "internal", "clock pins", "macros", "total", "energy")
    publish("power", markdown_table(header, map(row, designs)), PAGE)
    chips = {
        each.text: {part.name: part for part in each.report.parts}
        for each in designs
        if each.report.tokens and each.recipe == "baseline"
    }
    rows = (
        (
            name,
            *(
                cell
                for parts in chips.values()
                for cell in (f"{parts[name].busy:.0%}", f"{parts[name].dynamic_mw:.1f}")
            ),
        )
        for name in chips["nano"]
    )
    header = ("part", *(cell for chip in chips for cell in (f"`{chip}`: busy", "dynamic, mW")))
    publish("power-parts", markdown_table(header, rows), PAGE)
