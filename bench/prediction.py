"""The cost model against simulation and synthesis, on chips that it was not fitted to. A rerun resumes."""

import random
import time
from collections.abc import Callable

from kpugen.flows import fit_costs, predict
from kpugen.flows.datasheet import markdown_table
from kpugen.flows.model_files import compile_design
from kpugen.flows.prediction_checks import PredictionCheck, check_prediction
from kpugen.hw import ChipParams, load_design
from kpugen.models.cost.costs import SHIPPED_COSTS
from kpugen.networks.nano import NanoShape, NanoSizes, seeded_workload
from kpugen.networks.nano_image import write_image
from kpugen.reports.prediction_plot import prediction_plot

from .pages import ROOT, progress, publish, test_data

CYCLE_LIMIT, AREA_LIMIT = 0.03, 0.08
SHIPPED_RECIPES = ("baseline", "area")
# A thousand points in a minute on two cores.
POINT_LIMIT_MS = 120

NANO_CHIPS = (
    "nano mac.cols=16 vector.lanes=16 weights.kept_kib=64 mac.queue=4",
    "nano mac.rows=64 mac.cols=64 port.bits=512 mac.queue=4",
    "nano mac.cols=8 mac.queue=0 kda.lanes=16 attnres.lanes=8 weights.kept_kib=0 port.bits=1024",
    "nano-lite mac.cols=1 vector.lanes=4 kda.lanes=1 attnres.lanes=1 weights.prefetch_kib=1 mac.queue=2",
    "nano-lite mac.rows=256 mac.activations=int14 vector.lanes=16 vector.bits=19 kda.vector_bits=14 "
    "attnres.vector_bits=14 weights.kept_kib=all port.bits=256 mac.cols=4 mac.queue=2 kda.lanes=8 attnres.lanes=4 "
    "weights.prefetch_kib=10",
    "nano-lite mac.cols=16 mac.activations=int18 kda.state_bits=18 cache.bits=20 weights.kept_kib=24 "
    "weights.prefetch_kib=3 port.bits=256 mac.queue=2 kda.lanes=8 attnres.lanes=4 vector.lanes=8",
    "nano-lite model=odd mac.cols=8 weights.kept_kib=16 port.bits=512 mac.queue=2 kda.lanes=8 attnres.lanes=4 "
    "vector.lanes=8 weights.prefetch_kib=10",
    "nano model=odd mac.rows=64 mac.cols=4 vector.lanes=16 vector.bits=25 kda.lanes=48 mac.queue=4",
)
K3_CHIPS = (
    "k3-mini dense=int8 mac.cols=4 port.bits=2048",
    "k3-mini model=k3-tiny dense=int4 weights.kept_kib=200 port.bits=1024",
    "k3-mini program=memory dense=int4 mac.cols=32 vector.lanes=32 weights.kept_kib=all port.bits=256",
    "k3-mini program=memory dense=int4 mac.cols=16 kda.lanes=8 weights.kept_kib=all port.bits=2048",
    "k3-mini program=memory dense=int4 kda.lanes=2 attnres.lanes=2 weights.kept_kib=all",
    "k3-mini program=memory dense=mxfp4 mac.rows=128 mac.cols=2 vector.lanes=8 cache.window=3 "
    "weights.prefetch_kib=8 port.bits=128",
    "k3-mini program=memory model=k3-tiny expert_activations=mxfp8 mac.rows=64 mac.cols=16 kda.lanes=32 "
    "weights.prefetch_kib=24",
)
# A nano image whose sizes fill neither rows nor panels.
ODD_SHAPE = NanoShape(NanoSizes(3, 96, 3, 24, 8, 32, 64, 4, 24, 3, 6, 3, 1, 32, 2, 202, 40), 0b101, 32)


def costs() -> bool:
    result = fit_costs(SHIPPED_COSTS, recipes=SHIPPED_RECIPES, progress=progress)
    print(f"\n{result.file}: the worst logic area among the fitted designs is off by {result.worst_error:.1%}")
    return result.worst_error <= AREA_LIMIT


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
        rows.append((f"`{base}`", f"{means[base]:.0f}", f"{compiling:.0f}"))
    publish("prediction-speed", markdown_table(("points around", "ms for each", "of which compiling"), rows))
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


def _check(name: str, chips: tuple[str, ...], models: dict[str, str]) -> bool:
    checks: dict[str, PredictionCheck] = {}
    for number, chip in enumerate(chips, start=1):
        progress(f"chip {number} of {len(chips)}: {chip}")
        design = load_design(*(models.get(word, word) for word in chip.split()))
        checks[chip] = check_prediction(design, progress=progress)
    rows = (
        (
            number,
            f"`{chip}`",
            f"{check.simulated_cycles_per_token:,.0f}",
            f"{check.cycle_error:+.2%}",
            f"{check.synthesized_um2 / 1e6:.3f}",
            f"{check.area_error:+.2%}",
            f"{check.logic_error:+.2%}",
        )
        for number, (chip, check) in enumerate(checks.items(), start=1)
    )
    header = ("", "chip", "simulated cycles per token", "error", "synthesized mm²", "error", "in logic alone")
    cycles, area = (max(abs(getattr(each, key)) for each in checks.values()) for key in ("cycle_error", "area_error"))
    plot = f"prediction-{name}.svg"
    (ROOT / "docs" / plot).write_text(prediction_plot(list(checks.values()), CYCLE_LIMIT, AREA_LIMIT))
    worst = f"At worst, {cycles:.2%} in cycles and {area:.2%} in area."
    publish(f"prediction-{name}", f"{markdown_table(header, rows)}\n\n{worst}\n\n![Errors by chip]({plot})")
    return cycles <= CYCLE_LIMIT and area <= AREA_LIMIT
