"""What serves K3 to 10,000 users: fleets of our dies beside fleets of GPUs."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

from kpugen import flows
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.flows.systems.planning import Fleet
from kpugen.hw.technology.assumptions import Efficiencies
from kpugen.hw.technology.dies import DieParams
from kpugen.hw.technology.scaling import NODES
from kpugen.reports.figures import figure

from .pages import ROOT, progress, publish

PAGE = "docs/serving-k3.md"
DIE = ROOT / "examples" / "devices" / "k3-die.toml"
TARGET = {"users": 10_000, "speed": 50, "first_token": 2, "prompt": "32k", "output": "1k"}
DEVICES = {"B300": "b300", "GB300": "gb300", "ours": DIE}
LIMIT_S = 30
AREAS_MM2, REPLICA_LIMITS = (300, 400, 600, 800), (16, 32, 72, 144, 576)
COUNTS = (6, 8, 12, 16, 24, 32, 48, 64, 72, 96, 144)
SERVICES = {
    "28k of each prompt cached": {"cached": "28k"},
    "prompts of 2k": {"prompt": "2k"},
    "3 drafts, 70% accepted": {"drafts": 3},
    "4-bit dense weights": {"dense": "mxfp4"},
    "100 tok/s": {"speed": 100},
    "100 users": {"users": 100},
}

Keys = Mapping[str, Any]


def _fleet(device: str, keys: Keys | None = None) -> Fleet:
    progress(f"{device} {keys or ''}")
    return flows.plan("kimi-k3", DEVICES[device], **{**TARGET, **(keys or {})}).fleets[0]


def _brief(fleet: Fleet) -> str:
    return f"${figure(fleet.dollars_per_million_tokens)} on {fleet.count:,}" if fleet.count else "none"


def _fleets(fleets: Mapping[str, Fleet]) -> str:
    rows = (
        (
            name,
            f"{each.count:,}",
            figure(each.tokens_per_s_per_user),
            figure(each.first_token_ms / 1000),
            f"{figure(each.dollars_per_million_tokens)} ({' to '.join(map(figure, sorted(each.cost_range.values())))})",
            figure(each.joules_per_token),
            figure(each.watts / 1e6),
        )
        for name, each in fleets.items()
    )
    header = (
        "device",
        "how many",
        "tok/s",
        "first token, s",
        "$ per million tokens (prices' range)",
        "J per token",
        "MW",
    )
    return markdown_table(header, rows)


def _pools(fleets: Mapping[str, Fleet]) -> str:
    rows = (
        (
            name,
            pool.role,
            f"{pool.replicas:,} × {pool.layout.count}",
            f"`{pool.layout}`",
            f"{pool.batch or pool.bundle:,}",
            figure(each.cost_parts[f"{pool.role} devices"]),
            pool.limit,
        )
        for name, each in fleets.items()
        for pool in each.pools
    )
    header = ("device", "pool", "replicas × devices", "layout", "users or prompts on each", "$ per million", "limit")
    return markdown_table(header, rows)


def _sizes(core: Keys) -> Iterator[tuple[object, ...]]:
    """The winning core, on smaller dies and in smaller replicas."""
    for area in AREAS_MM2:
        fleets = [_fleet("ours", {**core, "die.area_mm2": area, "max_count": most}) for most in REPLICA_LIMITS]
        yield f"{area} mm², {fleets[0].die.cores} cores", *map(_brief, fleets)


def _efficiencies(fleet: Fleet) -> dict[str, Any]:
    return {each.name: each.value for each in fleet.assumptions if each.name in Efficiencies.model_fields}


def _suppositions(fleets: Mapping[str, Fleet]) -> Iterator[tuple[str, ...]]:
    """Each case also under prompts that are mostly cached or short, where decoding decides the cost."""
    quick, slow = fleets["GB300"].pools[-1].engine_range["step_ms"]
    core_mhz = fleets["ours"].die.clock_mhz / NODES[7].speed_scale.at("central")
    # A scaled clock holds only for a core with the same critical path.
    path = {key: fleets["ours"].core[key] for key in ("pipeline", "mac.rows")}
    scaled = {
        outlook: {f"die.{key}": each for key, each in DieParams().figures(core_mhz, outlook).items()} | path
        for outlook in ("worst", "best")
    }
    cases: list[tuple[str, str, Keys]] = [
        ("ours", "as assumed", {}),
        ("ours", "with the GB300's fitted efficiencies and latencies", _efficiencies(fleets["GB300"])),
        ("ours", "unpipelined", {"pipeline": 3}),
        ("ours", "with the worst scaling to 7 nm", scaled["worst"]),
        ("ours", "with the best scaling", scaled["best"]),
        ("ours", "at the cost of making it, with no markup", {"price.markup": 1}),
        ("GB300", "as fitted", {}),
        ("GB300", "with our assumed efficiencies and latencies", _efficiencies(fleets["ours"])),
        ("GB300", f"under the engine with the quickest step, {quick.engine}", {"engine": quick.engine}),
        ("GB300", f"under the one with the slowest, {slow.engine}", {"engine": slow.engine}),
    ]
    for device, label, keys in cases:
        yield (
            device,
            label,
            *(_brief(_fleet(device, {**keys, **more})) for more in ({}, {"cached": "28k"}, {"prompt": "2k"})),
        )


def _one_user(core: Keys) -> Iterator[tuple[str, ...]]:
    def fastest(keys: Keys) -> str:
        scores = flows.score_systems("kimi-k3", [{**keys, "count": count} for count in COUNTS])
        best = max(scores, key=lambda score: score.tokens_per_s_per_user * score.fits)
        return f"{figure(best.tokens_per_s_per_user)} on {best.layout.count}"

    extras = ({}, {"context": "1M"}, {"dense": "mxfp4"}, {"dense": "mxfp4", "drafts": 7, "acceptance": 0.8})
    for name, device in DEVICES.items():
        yield name, *(fastest({"device": device, **(core if device == DIE else {}), **each}) for each in extras)


def _timed() -> tuple[float, float]:
    """The whole command's wall time, and its processor time."""
    options = [word for key, value in TARGET.items() for word in (f"--{key.replace('_', '-')}", str(value))]
    command = [sys.executable, "-m", "kpugen.cli", "plan", "kimi-k3", "--device", *DEVICES.values(), *options]
    started, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def run() -> bool:
    fleets = {name: _fleet(name) for name in DEVICES}
    ours = fleets["ours"]
    publish("fleets", _fleets(fleets), PAGE)
    publish("pools", _pools(fleets), PAGE)
    sizes = ", ".join(f"`{key}={size}`" for key, size in ours.core.items())
    publish("core", f"The best of {ours.cores_tried} cores has {sizes}. A die holds {ours.die.cores} of them.", PAGE)
    header = ("die", *(f"replicas of up to {REPLICA_LIMITS[0]}", *map(str, REPLICA_LIMITS[1:])))
    publish("sizes", markdown_table(header, _sizes(ours.core)), PAGE)
    rows = ((label, *(_brief(_fleet(name, keys)) for name in DEVICES)) for label, keys in SERVICES.items())
    publish("services", markdown_table(("the same, with", *DEVICES), rows), PAGE)
    header = ("device", "supposing", "the target", "with 28k cached", "with prompts of 2k")
    publish("assumed", markdown_table(header, _suppositions(fleets)), PAGE)
    header = ("tok/s for one user", "at 8k", "at 1M", "at 8k, 4-bit dense weights", "and 7 drafts, 80% accepted")
    publish("one-user", markdown_table(header, _one_user(ours.core)), PAGE)
    return publish_time()


def publish_time() -> bool:
    wall, processor = _timed()
    busy = f"on {os.cpu_count()} cores at a load average of {os.getloadavg()[0]:.0f}"
    publish("time", f"It takes {wall:.1f} s (limit {LIMIT_S}), with {processor:.1f} s of processor time, {busy}.", PAGE)
    return wall < LIMIT_S
