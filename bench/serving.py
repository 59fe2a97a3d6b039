"""How many of our dies, and how many B300s, serve K3 at a given speed."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kpugen import flows
from kpugen.flows.datasheet import markdown_table
from kpugen.flows.systems.calibration_files import open_calibration
from kpugen.hw.technology.assumptions import Efficiencies
from kpugen.hw.technology.devices import GPUS
from kpugen.reports.figures import figure

from .pages import ROOT, publish

PAGE = "docs/serving-k3.md"
DIE = ROOT / "examples" / "devices" / "k3-die.toml"
COUNTS = (4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, 64, 72, 96, 144, 192, 288, 384, 576, 768, 1152, 1536)
AREAS_MM2 = (140, 150, 175, 200, 250, 300, 400, 500, 600, 700, 800)
GOALS = [(speed, context) for speed in (100, 1000) for context in ("8k", "1M")]
FORMATS = {"16-bit": {}, "4-bit": {"dense": "mxfp4"}}
DEVICES = {"ours": {"device": DIE}, "B300": {"device": "b300"}}
DRAFTS = {"drafts": 7, "acceptance": 0.8}
MOST_USERS = 256

Keys = Mapping[str, Any]


@dataclass(frozen=True)
class Answer:
    """The least system that is fast enough, or else the fastest."""

    keys: Keys
    result: flows.EstimateResult
    is_enough: bool


def _scores(points: list[Keys]) -> list[flows.SystemScore]:
    scores = flows.score_systems("kimi-k3", points)
    for each in scores:
        if isinstance(each, Exception):
            raise each
    return [each for each in scores if isinstance(each, flows.SystemScore)]


def _speed(score: flows.SystemScore) -> float:
    return score.tokens_per_s_per_user * score.fits


def _answer(keys: Keys, speed: int) -> Answer:
    """The fewest devices at their full size, and then the smallest die."""
    scores = _scores([{**keys, "count": count} for count in COUNTS])
    enough = [score for score in scores if _speed(score) >= speed]
    keys = {**keys, "count": (enough[0] if enough else max(scores, key=_speed)).layout.count}
    if enough and keys["device"] == DIE:
        sizes = [{**keys, "die.area_mm2": area} for area in AREAS_MM2]
        keys = next(size for size, score in zip(sizes, _scores(sizes), strict=True) if _speed(score) >= speed)
    return Answer(keys, flows.estimate("kimi-k3", **keys), bool(enough))


def _users(answer: Answer, speed: int) -> int:
    scores = _scores([{**answer.keys, "batch": batch} for batch in range(1, MOST_USERS)])
    return max((score.batch for score in scores if _speed(score) >= speed), default=0)


def _devices(answer: Answer) -> str:
    result = answer.result
    size = f" of {result.die.area_mm2:.0f} mm² ({result.die.cores:,} cores)" if result.die else ""
    return f"{'' if answer.is_enough else 'none; at best '}{result.layout.count:,}{size}"


def _speed_cell(result: flows.EstimateResult) -> str:
    ends = [figure(each.score.tokens_per_s_per_user) for each in (result.range or {}).values()]
    # Rounding up would make a near miss look like a hit.
    return f"{math.floor(result.tokens_per_s_per_user):,}" + f" ({' to '.join(ends)})" * bool(ends)


def _rows(formats: Keys) -> Iterator[tuple[object, ...]]:
    for speed, context in GOALS:
        for name, device in DEVICES.items():
            answer = _answer({**device, **formats, "context": context}, speed)
            result = answer.result
            yield (
                f"{speed:,} at {context}",
                name,
                _devices(answer),
                f"`{result.layout}`",
                _speed_cell(result),
                result.limits["step"],
                _users(answer, speed) or "",
                figure(result.watts / 1000),
                figure(result.first_token_ms / 1000),
            )


def _same_system() -> str:
    """One system of each kind, in both formats."""
    rows = []
    for name, device in DEVICES.items():
        for context in ("8k", "1M"):
            wide, narrow = _scores([{**device, **each, "count": 8, "context": context} for each in FORMATS.values()])
            speeds = wide.tokens_per_s_per_user, narrow.tokens_per_s_per_user
            energies = wide.joules_per_token, narrow.joules_per_token
            gain = f"{speeds[1] / speeds[0]:.2f}×"
            rows.append((f"8 × {name}", context, *map(figure, speeds), gain, *map(figure, energies)))
    header = ("system", "context", "tok/s, 16-bit", "4-bit", "gain", "J per token, 16-bit", "4-bit")
    return markdown_table(header, rows)


def _swapped() -> str:
    """How much of the difference is the latencies: each device with the other's."""
    assumed = {each.name: each.value for each in flows.estimate("kimi-k3", DIE, count=8).assumptions}
    fitted = dict(open_calibration(None).efficiencies(GPUS["b300"], ""))
    cases = {
        "ours, as assumed": DEVICES["ours"],
        "ours, with the B300's fitted figures and its domain of 8": {**DEVICES["ours"], **fitted, "die.domain": 8},
        "B300, as fitted": DEVICES["B300"],
        "B300, with our assumed figures and a domain of 72": {
            **DEVICES["B300"],
            **{name: assumed[name] for name in fitted},
            "domain": 72,
        },
    }
    rows = []
    for label, keys in cases.items():
        scores = _scores([{**keys, "count": count} for count in COUNTS])
        best = max(scores, key=_speed)
        rows.append((label, figure(_speed(scores[COUNTS.index(8)])), f"{figure(_speed(best))} on {best.layout.count}"))
    return markdown_table(("at 8k, with 16-bit dense weights", "tok/s on 8", "at best"), rows)


def _reaching(speed: int) -> str:
    """The least systems for a goal that the usual assumptions miss, under others."""
    quick = {"link_us": 0.1, "network_us": 0.5}
    instant = {name: 1 if name.endswith("_efficiency") else 0 for name in Efficiencies.model_fields}
    cases = {
        "ours, with links of 0.1 µs and a network of 0.5 µs": {**DEVICES["ours"], **quick},
        "the same, with 4-bit dense weights": {**DEVICES["ours"], **quick, **FORMATS["4-bit"]},
        "the same, at 5 nm with 7 drafts, 80% accepted": {
            **DEVICES["ours"],
            **quick,
            **FORMATS["4-bit"],
            **DRAFTS,
            "die.node": 5,
        },
        "B300, with 4-bit dense weights and those drafts": {**DEVICES["B300"], **FORMATS["4-bit"], **DRAFTS},
        "B300, with 4-bit dense weights, peak rates and no latency": {**DEVICES["B300"], **FORMATS["4-bit"], **instant},
    }
    rows = []
    for label, keys in cases.items():
        answers = [_answer({**keys, "context": context}, speed) for context in ("8k", "1M")]
        rows.append((label, *(cell for each in answers for cell in (_devices(each), _speed_cell(each.result)))))
    return markdown_table(("supposing", "how many at 8k", "tok/s", "how many at 1M", "tok/s"), rows)


def run() -> bool:
    header = (
        "tok/s per user",
        "device",
        "how many",
        "layout",
        "tok/s (range)",
        "limit",
        "users",
        "kW",
        "first token, s",
    )
    for name, formats in FORMATS.items():
        publish(name, markdown_table(header, _rows(formats)), PAGE)
    publish("reaching", _reaching(1000), PAGE)
    publish("same-system", _same_system(), PAGE)
    publish("swapped", _swapped(), PAGE)
    return True
