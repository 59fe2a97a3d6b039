"""What a sweep can aim at and set limits on."""

import math
import operator
import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...hw.formats.blocks import Flags, Floats
from ...inputs.errors import InputError
from ...inputs.messages import show, suggest
from ...inputs.numerals import read_number, why_unread

Kind = Literal["unit", "chip", "system"]


@dataclass(frozen=True)
class Metric:
    label: str
    more_is_better: bool = False


_AREA, _POWER, _PATH = Metric("area, mm²"), Metric("power, mW"), Metric("critical path, ns")
METRICS: dict[Kind, dict[str, Metric]] = {
    "unit": {
        "area_mm2": _AREA,
        "operations_per_s": Metric("operations per second", True),
        "power_mw": _POWER,
        "critical_path_ns": _PATH,
        "max_operations_per_s": Metric("operations per second at its own clock", True),
        "error": Metric("relative RMS error"),
    },
    "chip": {
        "area_mm2": _AREA,
        "tokens_per_s": Metric("tokens per second", True),
        "cycles_per_token": Metric("cycles per token"),
        "power_mw": _POWER,
        "energy_uj_per_token": Metric("energy per token, µJ"),
        "critical_path_ns": _PATH,
        "max_tokens_per_s": Metric("tokens per second at its own clock", True),
        "error": Metric("worst 1 - cos"),
        "perplexity": Metric("perplexity"),
        "kl": Metric("KL from float, nats"),
    },
    "system": {
        "devices": Metric("devices"),
        "tokens_per_s_per_user": Metric("tokens per second per user", True),
        "tokens_per_s": Metric("tokens per second in all", True),
        "step_ms": Metric("step, ms"),
        "first_token_ms": Metric("first token, ms"),
        "power_w": Metric("power, W"),
        "energy_j_per_token": Metric("energy per token, J"),
        "area_mm2": Metric("silicon, mm²"),
        "missing_gb": Metric("memory missing, GB"),
        "dollars_per_million_tokens": Metric("$ per million tokens, decoding only"),
        "dollars_per_hour": Metric("$ per hour"),
    },
}
# These take a run of the exact model, so they are found only if they are asked for.
QUALITY_METRICS = ("perplexity", "kl")
SLOW_METRICS = ("error", *QUALITY_METRICS)
_SIGNS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


def metric_named(kind: Kind, name: object) -> str:
    """`area`, `power` and `energy` need no unit, and `cost` is that of tokens.

    `speed` is the kind's own rate at the sweep's clock, and `max_speed` the same at a design's own.
    """
    known, word = list(METRICS[kind]), str(name).strip().lower().replace("tokens/s", "tokens_per_s")
    short = {each.split("_")[0]: each for each in known if each.startswith(("area", "power", "energy"))}
    short |= {"speed": known[1], "count": "devices", "cost": "dollars_per_million_tokens"}
    short |= {"max_speed": f"max_{known[1]}", "path": "critical_path_ns"}
    if (full := short.get(word, word)) not in known:
        raise InputError(f"a {kind} has no figure {show(name)}; {suggest(word, known)}")
    return full


@dataclass(frozen=True)
class Constraint:
    metric: str
    sign: str
    limit: float

    @classmethod
    def read(cls, kind: Kind, text: object) -> "Constraint":
        match = re.fullmatch(r"([^<>]+)([<>]=?)([^<>]+)", str(text)[:200].replace("≤", "<=").replace("≥", ">="))
        limit = read_number(match[3]) if match else math.nan
        if not match or isinstance(limit, str) or not math.isfinite(limit):
            cause = f": its limit {why_unread(limit, is_count=False)}" if isinstance(limit, str) else ""
            raise InputError(
                f"{show(text)!r} is not a constraint{cause}; write a figure, <= or >= and a number: area <= 2.5"
            )
        return cls(metric_named(kind, match[1]), match[2], limit)

    def holds(self, values: Floats) -> Flags:
        return _SIGNS[self.sign](values, self.limit)

    def shortfall(self, values: Floats) -> Floats:
        """Returns how far each value is from the limit, from 0 where the constraint holds to at most 1."""
        with np.errstate(invalid="ignore"):
            gap = np.abs(values - self.limit) / (np.abs(values) + abs(self.limit))
        return np.where(self.holds(values), 0, np.nan_to_num(gap, nan=1))

    def __str__(self) -> str:
        return f"{self.metric} {self.sign} {self.limit:g}"
