"""The system model: its built-in calibration, its errors, its keys and its own speed."""

import itertools
import statistics
import subprocess
import sys
import time
from dataclasses import fields

from kpugen import flows
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.flows.systems.calibration_files import SHIPPED
from kpugen.hw.params import Choices
from kpugen.hw.technology.assumptions import Assumptions, Efficiencies
from kpugen.hw.technology.devices import GPU_SOURCES, GPUS, DeviceParams
from kpugen.hw.technology.dies import DIE_EFFICIENCIES, DieParams
from kpugen.hw.technology.prices import DevicePrices, DiePrices
from kpugen.hw.technology.scaling import NODES, Node
from kpugen.reports.figures import figure

from .pages import publish, test_data

LIMITS = {"decode steps": 0.07, "first tokens": 0.12}
ESTIMATE_LIMIT_S, SWEEP_LIMIT_S = 2, 60


def calibration() -> bool:
    result = flows.calibrate(test_data() / "k3-measured.csv", test_data() / "measured.csv", output=SHIPPED)
    kinds = dict(zip(LIMITS, (result, result.first_tokens), strict=True))
    summary = (
        (
            timed * (left_out == "row"),
            left_out,
            each.folds,
            f"{each.median:.1%}" + f" (limit {LIMITS[timed]:.0%})" * (left_out == "row"),
            f"{each.within_20_percent:.0%}",
            f"{each.worst:.0%}",
        )
        for timed, own in kinds.items()
        for left_out in ("row", "layout", "source")
        for each in [getattr(own, f"leave_one_{left_out}_out")]
    )
    steps = [row.measured_ms / row.bound_ms for row in result.rows]
    firsts = [row.measured_ms / row.first_token_bound_ms for row in result.first_tokens.rows]
    bounds = (
        f"The {len(steps)} steps take {min(steps):.1f} to {max(steps):.0f} times their bounds, and the {len(firsts)} "
        f"first tokens {min(firsts):.1f} to {max(firsts):.0f} times theirs."
    )
    table = markdown_table(("times", "left out", "fits", "median error", "within 20%", "worst"), summary)
    publish("errors", f"{table}\n\n{bounds}", "docs/calibration.md")

    def span(name: str) -> str:
        values = [pair.efficiencies[name] for pair in result.pairs]
        return " to ".join(dict.fromkeys(map(figure, (min(values), max(values)))))

    rows = (
        (
            f"`{name}`",
            field.description,
            f"{field.default:g}",
            span(name),
            DIE_EFFICIENCIES.get(name, "`die.layer_cycles`"),
        )
        for name, field in Efficiencies.model_fields.items()
    )
    publish(
        "fitted",
        markdown_table(("key", "meaning", "start", "fitted", "assumed for a die"), rows),
        "docs/calibration.md",
    )
    publish("sources", ", ".join(f"`{each}`" for each in result.calibration.sources), "docs/calibration.md")
    is_close = all(own.leave_one_row_out.median <= LIMITS[timed] for timed, own in kinds.items())
    return is_close and not result.rows_under_bound


def key_table(kind: type[Choices]) -> str:
    rows = (
        (
            f"`{kind.key_of(name)}`",
            "required" if field.is_required() else field.default or "",
            field.description,
            (field.title or "").partition(", by the")[0],
        )
        for name, field in kind.model_fields.items()
    )
    return markdown_table(("key", "default", "meaning", "source"), rows)


def price_table() -> str:
    """Each range once, with the devices that it holds for."""
    cases = {f"`{name}`": (name,) for name in GPUS}
    cases |= {f"{node} nm": ("k3-mini", f"die.node={node}") for node in NODES}
    cases |= {f"`{kind}`": ("k3-mini", f"die.hbm={kind}") for kind in ("hbm3e", "hbm4", "lpddr5x")}
    listed = {label: flows.estimate("k3-mini", *words).assumptions for label, words in cases.items()}
    depends = {"device": list(cases)[: len(GPUS)], "wafer": list(cases)[len(GPUS) : -3]}
    depends |= dict.fromkeys(("memory_gb", "package"), list(cases)[-3:])

    def ranges(name: str) -> str:
        """Neighbours with the same source share it."""
        found = [
            (f"{label} " * (name in depends), *each.source.split(": ", 1))
            for label in depends.get(name, ["7 nm"])
            for each in listed[label]
            if each.name == DiePrices.key_of(name)
        ]
        alike = itertools.groupby(found, lambda each: each[2])
        return "; ".join(f"{', '.join(label + ends for label, ends, _ in own)} ({source})" for source, own in alike)

    known = DevicePrices.model_fields | DiePrices.model_fields
    rows = ((f"`{DiePrices.key_of(name)}`", field.description, ranges(name)) for name, field in known.items())
    return markdown_table(("key", "meaning", "worst to best, and source"), rows)


def key_tables() -> dict[str, str]:
    keys = ("memory_gb", "memory_tb_s", "fp4_pflops", "fp8_pflops", "bf16_pflops", "link_gb_s", "domain", "watts")
    gpus = (
        (f"`{name}`", *(f"{getattr(gpu, key):,g}" for key in keys), GPU_SOURCES[name]) for name, gpu in GPUS.items()
    )
    header = ("preset", "GB", "TB/s", "FP4 PFLOP/s", "FP8", "BF16", "link, GB/s", "domain", "W", "source")
    kinds = {"device-keys": DeviceParams, "die-keys": DieParams, "assumptions": Assumptions}
    nodes = (
        (
            size,
            *(
                " to ".join(dict.fromkeys(f"{end:.3g}" for end in (span.worst, span.best)))
                for span in vars(node).values()
            ),
        )
        for size, node in NODES.items()
    )
    scaled = ("`die.node`", *(f"`die.{field.name}`" for field in fields(Node)[:-1]), "clock, against 45 nm")
    tables = {"gpus": markdown_table(header, gpus), "nodes": markdown_table(scaled, nodes), "prices": price_table()}
    return tables | {name: key_table(kind) for name, kind in kinds.items()}


def estimates() -> bool:
    for name, table in key_tables().items():
        publish(name, table, "docs/dies.md" if name in ("nodes", "die-keys") else "docs/systems.md")
    words = "estimate kimi-k3 --device b300 --count 8 --tp 8"

    def command_seconds() -> float:
        started = time.monotonic()
        subprocess.run([sys.executable, "-m", "kpugen.cli", *words.split()], check=True, capture_output=True)
        return time.monotonic() - started

    timings = [
        (f"`kpugen {words}`, median of 5", statistics.median(command_seconds() for _ in range(5)), ESTIMATE_LIMIT_S)
    ]
    grid = {
        "device": ("h100", "h200", "b200", "b300", "gb300"),
        "count": (8, 16, 32, 64),
        "batch": range(1, 501),
        "context": [2048 << n for n in range(10)],
    }
    for label, layout in (("with `tp=8`", {"tp": 8}), ("each with a search over all layouts", {})):
        points = [layout | dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        started = time.monotonic()
        assert all(isinstance(score, flows.SystemScore) for score in flows.score_systems("kimi-k3", points))
        timings.append((f"{len(points):,} systems of 8 to 64 GPUs, {label}", time.monotonic() - started, SWEEP_LIMIT_S))
    rows = ((label, f"{seconds:.1f}", limit) for label, seconds, limit in timings)
    publish("estimates", markdown_table(("job", "time, s", "limit, s"), rows))
    return all(seconds < limit for _, seconds, limit in timings)
