"""From prices to what a device costs to own for a second, and what a joule costs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from .dies import Die

WAFER_MM, SECONDS_PER_YEAR, JOULES_PER_KWH = 300, 365.25 * 86_400, 3.6e6


@dataclass(frozen=True)
class Tariff:
    """`purchase` is one device without its host."""

    purchase: float
    dollars_per_s: float
    dollars_per_joule: float


def tariff(prices: Mapping[str, float], die: Die | None) -> Tariff:
    purchase = _die_price(prices, die) if die else prices["device"]
    return Tariff(
        purchase,
        (purchase + prices["host"]) / (prices["lifetime_years"] * SECONDS_PER_YEAR),
        prices["kwh"] * prices["pue"] / JOULES_PER_KWH,
    )


def good_dies(area_mm2: float, defects_cm2: float) -> float:
    """Whole dies on a wafer, times Murphy's yield. No credit is taken for spare cores."""
    whole = max(1, math.pi * WAFER_MM**2 / (4 * area_mm2) - math.pi * WAFER_MM / math.sqrt(2 * area_mm2))
    defects = defects_cm2 * area_mm2 / 100
    return whole * ((-math.expm1(-defects) / defects) ** 2 if defects else 1)


def _die_price(prices: Mapping[str, float], die: Die) -> float:
    silicon = prices["wafer"] / good_dies(die.area_mm2, prices["defects_cm2"])
    return prices["markup"] * (silicon + die.memory_gb * prices["memory_gb"] + prices["package"])
