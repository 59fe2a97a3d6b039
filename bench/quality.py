"""What each number format costs two trained models in quality, and saves in bytes, cycles and area."""

import json
import os
import re
import resource
import sys
from dataclasses import dataclass

from kpugen.flows import evaluate, predict
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw import load_design
from kpugen.toolchain.cache import cached, digest, source_digest

from .pages import ROOT, progress, publish, test_data
from .usage import machine, measured_kpugen

PAGE, CHIP, CONTEXT = "docs/quality.md", "k3-serve", 255
CALIBRATED = "dense.rounding=calibrated"
TALES_INT4, TALES_MXFP4 = (
    f"{dense} {CALIBRATED} dense.routers=int8" for dense in ("dense=int4 dense.group=32", "dense=mxfp4")
)
# The most KL that these may have, at no more than 5 bits for each dense weight.
KL_LIMITS = {TALES_INT4: 0.032, TALES_MXFP4: 0.06}
_QUALITY_HEADER = ("choices", "bits per dense weight", "perplexity", "KL", "top-1 agreement")
_COST_HEADER = ("kB read per token", "cycles per token", "area, mm²")


@dataclass(frozen=True)
class Model:
    """The default formats are timed on `timed_windows`, and the table's rows are scored on `windows`."""

    name: str
    folder: str
    timed_windows: int
    most_seconds: int
    windows: int
    rows: tuple[str, ...]


TALES = Model(
    "k3-tales",
    "k3-tales",
    timed_windows=16,
    most_seconds=60,
    windows=16,
    rows=(
        *("", "dense=int8", "dense=int4", "dense=int4 dense.group=32 dense.rounding=searched", TALES_INT4),
        *("dense=mxfp4", TALES_MXFP4, "mac.activations=int12", "mac.activations=int8"),
        *("kda.state_bits=16", "kda.state_bits=12", "cache.bits=8"),
    ),
)
SMOLLM2 = Model(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2",
    timed_windows=4,
    most_seconds=900,
    windows=1,
    rows=(
        *("", "dense=int8", "dense=int4", f"dense=int4 dense.group=32 {CALIBRATED}"),
        *("dense=mxfp4", "mac.activations=int8", "cache.bits=8"),
    ),
)


def _timed(model: Model) -> dict[str, float]:
    words = [CHIP, f"model={model.name}", "--text", str(test_data() / "alice.txt"), f"--windows={model.timed_windows}"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    usage = measured_kpugen(["evaluate", *words, "--json"], ROOT)
    result = json.loads(usage.output)
    return {name: result[name] for name in ("float_perplexity", "kl")} | {
        "seconds": usage.seconds,
        "processor_seconds": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before,
        "peak_gb": usage.peak_gb,
        "cores": len(os.sched_getaffinity(0)),
        "load": os.getloadavg()[1],
    }


def speed() -> bool:
    rows, passed = [], True
    for model in (TALES, SMOLLM2):
        got = _timed(model)
        wanted = json.loads((test_data() / model.folder / "expected.json").read_text())["perplexity"]
        rows.append(
            (
                model.name.rpartition("/")[2],
                model.timed_windows,
                f"{got['float_perplexity']:.5f} ({wanted:.5f})",
                f"{got['kl']:.1e}",
                f"{got['seconds']:.0f} ({model.most_seconds})",
                f"{got['processor_seconds']:.0f}",
                f"{got['cores']:.0f}, {got['load']:.1f}",
                f"{got['peak_gb']:.1f}",
            )
        )
        passed &= abs(got["float_perplexity"] / wanted - 1) <= 1e-4 and got["kl"] < 1e-4
        passed &= got["seconds"] <= model.most_seconds and got["peak_gb"] <= 4
    header = ("model", "windows", "float perplexity (PyTorch's)", "KL (limit 1e-4)", "time, s (limit)")
    header += ("processor time, s", "cores allowed, load average", "peak memory, GB (limit 4)")
    publish("checks", f"{markdown_table(header, rows)}\n\n{machine()}", PAGE)
    return passed


def _scored(model: Model, choices: str) -> dict[str, float]:
    """A row may take minutes, so a run that was interrupted goes on from the last one."""

    def score() -> dict[str, float]:
        progress(f"{model.name} {choices}")
        design = load_design(CHIP, f"model={model.name}", *choices.split())
        result = evaluate(design, text=test_data() / "alice.txt", windows=model.windows, by_layer=False)
        return {name: value for name, value in vars(result).items() if isinstance(value, float)}

    code = source_digest("hw", "networks", "compiler", "models/exact", "flows")
    return cached("bench-quality", digest(model.name, model.windows, choices, code), dict[str, float], score)


def _costs(model: Model, choices: str) -> tuple[str, ...]:
    got = predict(load_design(CHIP, f"model={model.name}", *choices.split()), context=CONTEXT)
    return f"{got.bytes_read_per_token / 1e3:,.0f}", f"{got.cycles_per_token:,.0f}", f"{got.area_um2.total / 1e6:.2f}"


def _label(choices: str) -> str:
    return f"`{choices}`" if choices else "the defaults"


def _publish(model: Model, rows: list[tuple[str, ...]]) -> None:
    """The first row is the float model's, which has no chip."""
    costs = [("",) * len(_COST_HEADER), *(_costs(model, choices) for choices in model.rows)]
    whole = ((*quality, *cost) for quality, cost in zip(rows, costs, strict=True))
    publish(model.folder, markdown_table((*_QUALITY_HEADER, *_COST_HEADER), whole), PAGE)


def _table(model: Model) -> bool:
    scores = {each: _scored(model, each) for each in model.rows}
    rows = [
        (
            _label(choices),
            f"{got['dense_bits_per_weight']:.2f}",
            f"{got['perplexity']:.2f}",
            f"{got['kl']:.1e}" if got["kl"] < 0.001 else f"{got['kl']:.4f}",
            f"{got['top1_agreement']:.1%}",
        )
        for choices, got in scores.items()
    ]
    _publish(model, [("float64", "", f"{scores['']['float_perplexity']:.2f}", "", ""), *rows])
    limited = ((scores[choices], most) for choices, most in KL_LIMITS.items() if choices in scores)
    return all(got["kl"] <= most and got["dense_bits_per_weight"] <= 5 for got, most in limited)


def run() -> bool:
    return all([_table(TALES), _table(SMOLLM2)])


def costs() -> bool:
    """Renews only the modelled columns, after a change that moves cycles or area and no bit."""
    for model in (TALES, SMOLLM2):
        table = re.findall(rf"(?s)<!-- {model.folder} -->\n(.*?)<!-- end -->", (ROOT / PAGE).read_text())[0]
        rows = [tuple(map(str.strip, line.split("|")[1:]))[: len(_QUALITY_HEADER)] for line in table.splitlines()[2:]]
        if [row[0] for row in rows[1:]] != list(map(_label, model.rows)):
            sys.exit(f"{PAGE} has other rows for {model.name}; run make bench-quality")
        _publish(model, rows)
    return True
