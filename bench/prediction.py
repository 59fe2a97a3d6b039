"""The cost model against simulation and synthesis, on designs that it was not fitted to. A rerun resumes."""

import random
import time
from collections.abc import Callable
from typing import NamedTuple

from kpugen.flows import fit_costs, predict, synthesize
from kpugen.flows.chips.model_files import compile_design
from kpugen.flows.prediction_checks import PredictionCheck, check_prediction
from kpugen.hw import ChipParams, load_design
from kpugen.hw.technology.mapping import RecipeName
from kpugen.hw.technology.memories import MemoryPricing
from kpugen.models.cost.costs import SHIPPED_COSTS
from kpugen.networks.nano import NanoShape, NanoSizes, seeded_workload
from kpugen.networks.nano_image import write_image
from kpugen.reports.prediction_plot import prediction_plot

from .pages import ROOT, Row, progress, publish, table, test_data

CYCLE_LIMIT, AREA_LIMIT, PATH_LIMIT = 0.02, 0.03, 0.15
SHIPPED_RECIPES = ("baseline", "area", "speed")
# A thousand points in a minute on two cores.
POINT_LIMIT_MS = 120


class Chip(NamedTuple):
    """A chip and its run: `sequences` that each take a `prompt` of random tokens, or else `run`'s default."""

    design: str
    sequences: int = 0
    prompt: int = 0
    generate: int = 0

    @property
    def workload(self) -> str:
        return f"{self.sequences} × ({self.prompt} + {self.generate})" if self.sequences else "its own"


class Timed(NamedTuple):
    design: str
    recipe: RecipeName
    clock_mhz: float = 100
    memories: MemoryPricing = "flat"


# These were chosen before the path's model was made, and no delay may be fitted to them.
TIMED = (
    Timed("mac rows=16 cols=4 weights=int4 pipeline=5", "area"),
    Timed("mac rows=96 cols=2 activations=int12 pipeline=9", "area", 700),
    Timed("mac rows=32 cols=2 batch=2 weights=mxfp4 activations=mxfp8", "speed"),
    Timed("kda key_dim=16 value_dim=16 lanes=4 state_bits=16 vector_bits=12", "area", 200, "modelled"),
    Timed("kda key_dim=8 value_dim=8 lanes=8 state_bits=20 vector_bits=16 pipeline=8", "baseline"),
    Timed("attnres width=32 lanes=4 vector_bits=16 pipeline=4", "area", 100, "modelled"),
    Timed("nano", "baseline"),
    Timed("nano-lite", "baseline"),
    Timed("nano-fast", "area", 500, "modelled"),
    Timed("k3-serve-fast model=k3-tales", "area", 500, "modelled"),
)
NANO_CHIPS = (
    Chip("nano mac.cols=16 vector.lanes=16 weights.kept_kib=64 mac.queue=4"),
    Chip("nano mac.cols=8 mac.queue=0 kda.lanes=16 attnres.lanes=8 weights.kept_kib=0 port.bits=1024"),
    Chip("nano-lite mac.cols=1 vector.lanes=4 kda.lanes=1 attnres.lanes=1 weights.prefetch_kib=1 mac.queue=2"),
    Chip("nano-lite mac.rows=128 mac.activations=int14 vector.bits=19 kda.vector_bits=14 attnres.vector_bits=14"),
    Chip("nano-lite model=odd mac.cols=8 weights.kept_kib=16 port.bits=512 kda.lanes=8 attnres.lanes=4"),
)
K3_CHIPS = (
    Chip("k3-mini dense=int8 mac.cols=4 port.bits=2048"),
    Chip("k3-mini model=k3-tiny dense=int4 weights.kept_kib=200 port.bits=1024"),
    Chip(
        "k3-mini dense=int4 mac.cols=4 mac.batch=4 step.tokens=16 step.sequences=4 state.kept_kib=0 kda.lanes=4 "
        "attnres.lanes=2 vector.lanes=8 port.bits=128",
        sequences=4,
        prompt=6,
        generate=3,
    ),
    Chip(
        "k3-mini program=memory dense=int4 mac.batch=2 step.tokens=8 kda.lanes=8 weights.kept_kib=all",
        sequences=1,
        prompt=40,
        generate=2,
    ),
    Chip(
        "k3-mini dense=mxfp4 mac.rows=128 mac.cols=2 step.tokens=3 step.sequences=3 cache.window=32",
        sequences=3,
        prompt=2,
        generate=4,
    ),
    Chip(
        "k3-serve model=k3-tiny expert_activations=mxfp8 mac.cols=8 mac.batch=4 vector.lanes=16",
        sequences=8,
        prompt=4,
        generate=4,
    ),
    Chip(
        "k3-serve dense=int8 mac.cols=4 step.tokens=64 step.sequences=2 cache.bits=8 port.bits=256",
        sequences=1,
        prompt=128,
    ),
)
# Every model here has at least so many words.
VOCABULARY = 200
# A nano image whose sizes fill neither rows nor panels.
ODD_SHAPE = NanoShape(NanoSizes(3, 96, 3, 24, 8, 32, 64, 4, 24, 3, 6, 3, 1, 32, 2, 202, 40), 0b101, 32)


def costs() -> bool:
    result = fit_costs(SHIPPED_COSTS, recipes=SHIPPED_RECIPES, progress=progress)
    print(f"\n{result.file}: the worst logic area among the fitted designs is off by {result.worst_error:.1%}")
    return result.worst_error <= AREA_LIMIT


def path() -> bool:
    rows, errors = zip(*map(_time, TIMED), strict=True)
    worst = max(map(abs, errors))
    publish("prediction-path", f"{table(rows)}\n\nAt worst, {worst:.1%} in the path.")
    return worst <= PATH_LIMIT


def _time(timed: Timed) -> tuple[Row, float]:
    """Gives a row of the table, and the path's error."""
    progress(f"timing {timed.design}")
    design = load_design(*timed.design.split())
    options = {"recipe": timed.recipe, "clock_mhz": timed.clock_mhz, "memories": timed.memories}
    gates, model = synthesize(design, timer="opensta", progress=progress, **options), predict(design, **options)
    error = (model.critical_path_ns or 0) / gates.critical_path_ns - 1
    row: Row = {
        "design": f"`{timed.design}`",
        "recipe": timed.recipe,
        "MHz": f"{timed.clock_mhz:g}",
        "memories": timed.memories,
        "effort": gates.effort,
        "as predicted": model.effort,
        "path, ns": f"{gates.critical_path_ns:.2f}",
        "predicted": f"{model.critical_path_ns:.2f}",
        "error": f"{error:+.1%}",
        "error in area": f"{model.area_um2.total / gates.area_um2.total - 1:+.1%}",
    }
    return row, error


def speed() -> bool:
    choices = {
        "mac_rows": (32, 64, 128),
        "mac_cols": (2, 4, 8, 16, 32, 64),
        "kda_lanes": (8, 16, 32, 64),
        "vector_lanes": (8, 16, 32),
        "weights_kept_kib": (0, 32, 64, 16_384),
        "port_bits": (128, 256, 512),
    }
    rng, rows, means = random.Random(0), [], {}
    for base in ("nano", "k3-mini", "k3-mini program=memory"):
        drawn = ({key: rng.choice(values) for key, values in choices.items()} for _ in range(100))
        designs = [load_design(*base.split()).replace(**each) for each in drawn]
        means[base], compiling = (_mean_ms(job, designs) for job in (predict, compile_design))
        rows.append(
            {"points around": f"`{base}`", "ms for each": round(means[base]), "of which compiling": round(compiling)}
        )
    publish("prediction-speed", table(rows))
    return means["nano"] <= POINT_LIMIT_MS


def _mean_ms(job: Callable[[ChipParams], object], designs: list[ChipParams]) -> float:
    started = time.process_time()
    for design in designs:
        job(design)
    return (time.process_time() - started) * 1000 / len(designs)


def nano() -> bool:
    image = ROOT / "build" / "prediction" / "odd.bin"
    image.parent.mkdir(parents=True, exist_ok=True)
    image.write_bytes(write_image(seeded_workload(0, 30, ODD_SHAPE, 10)))
    return _check("nano", NANO_CHIPS, {"model=odd": f"model={image}"})


def k3() -> bool:
    return _check("k3", K3_CHIPS, {"model=k3-tiny": f"model={test_data() / 'k3-tiny'}"})


def _check(name: str, chips: tuple[Chip, ...], models: dict[str, str]) -> bool:
    checks: dict[Chip, PredictionCheck] = {}
    for number, chip in enumerate(chips, start=1):
        progress(f"chip {number} of {len(chips)}: {chip.design}")
        design = load_design(*(models.get(word, word) for word in chip.design.split()))
        rng = random.Random(chip.design)
        prompts = [rng.choices(range(VOCABULARY), k=chip.prompt) for _ in range(chip.sequences)]
        checks[chip] = check_prediction(design, tokens=prompts or None, generate=chip.generate, progress=progress)
    rows = [
        {
            "": number,
            "chip": f"`{chip.design}`",
            "run": chip.workload,
            "simulated cycles per token": f"{check.simulated_cycles_per_token:,.0f}",
            "error in cycles": f"{check.cycle_error:+.2%}",
            "synthesized mm²": f"{check.synthesized_um2 / 1e6:.3f}",
            "error in area": f"{check.area_error:+.2%}",
            "in logic alone": f"{check.logic_error:+.2%}",
        }
        for number, (chip, check) in enumerate(checks.items(), start=1)
    ]
    cycles, area = (max(abs(getattr(each, key)) for each in checks.values()) for key in ("cycle_error", "area_error"))
    plot = f"prediction-{name}.svg"
    (ROOT / "docs" / plot).write_text(prediction_plot(list(checks.values()), CYCLE_LIMIT, AREA_LIMIT))
    worst = f"At worst, {cycles:.2%} in cycles and {area:.2%} in area."
    publish(f"prediction-{name}", f"{table(rows)}\n\n{worst}\n\n![Errors by chip]({plot})")
    return cycles <= CYCLE_LIMIT and area <= AREA_LIMIT
