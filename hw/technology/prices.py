"""What devices and their power cost, in US dollars. No maker publishes these, so each is a range."""

from typing import Any, ClassVar

from ..params import Choices
from .assumptions import sourced
from .scaling import Outlook, Span

_PRESS, _ANALYSTS = "trade press", "Silicon Analysts' estimates"
_SHARED = {
    "host": Span(25_000, 10_000, "assumed, from all-in cluster prices of $50,000 to $70,000 a GPU"),
    "kwh": Span(0.12, 0.06, "assumed"),
    "pue": Span(1.4, 1.1, "assumed"),
    "lifetime_years": Span(3, 5, "assumed"),
}
GPU_PRICES = {
    "h100": Span(30_000, 25_000, _PRESS),
    "h200": Span(35_000, 27_000, _PRESS),
    "b200": Span(48_000, 32_000, f"{_PRESS}: $40,000, give or take a fifth"),
    "b300": Span(60_000, 40_000, "assumed: a quarter over the B200"),
    "gb300": Span(65_000, 43_000, f"{_PRESS} for a GB200 rack at best; half as much again at worst, assumed"),
    "mi355x": Span(40_000, 20_000, "assumed"),
}
UNKNOWN_PRICE = Span(60_000, 20_000, "assumed: that of any data-centre GPU")
WAFER_PRICES = {
    45: Span(2_500, 1_500, f"{_PRESS}, for 28 and 40 nm"),
    16: Span(5_000, 4_000, f"{_PRESS} at best; a quarter more at worst, assumed"),
    10: Span(7_500, 5_000, "assumed, between 16 and 7 nm"),
    7: Span(10_000, 9_000, _PRESS),
    5: Span(17_000, 16_000, _PRESS),
}
_STACKED = {"package": Span(2_000, 1_100, f"{_ANALYSTS} for an interposer, without and with test")}
# What depends on the kind of memory.
MEMORY_PRICES = {
    "hbm3e": {"memory_gb": Span(18, 10, _PRESS), **_STACKED},
    "hbm4": {"memory_gb": Span(25, 13, "assumed: a third over HBM3E"), **_STACKED},
    "lpddr5x": {"memory_gb": Span(10, 3, "assumed"), "package": Span(300, 100, "assumed, with no interposer")},
}
DIE_PRICES = {
    "defects_cm2": Span(0.15, 0.07, "assumed"),
    "markup": Span(6.25, 2.8, f"{_ANALYSTS} of the margins on a B200 and an MI300X"),
}


def _price(low: float, high: float, description: str) -> Any:
    return sourced(None, low, high, description, "a range")


class _Prices(Choices):
    """A price that is left unset has a range."""

    kind: ClassVar[str] = "price"

    host: float | None = _price(0, 1e9, "a device's share of its server, switches and cables")
    kwh: float | None = _price(0, 1e3, "a kilowatt-hour")
    pue: float | None = _price(1, 100, "power drawn for each watt of the devices")
    lifetime_years: float | None = _price(0.01, 100, "years over which the purchase is spread")

    @classmethod
    def key_of(cls, field: str) -> str:
        return f"price.{field}"

    def spans(self, usual: dict[str, Span]) -> dict[str, Span]:
        """`usual` has the ranges that depend on the device."""
        given = {name: Span(value, value, "given") for name, value in self if value is not None}
        return usual | _SHARED | given


class DevicePrices(_Prices):
    device: float | None = _price(0, 1e9, "a GPU or another bought device")


class DiePrices(_Prices):
    wafer: float | None = _price(0, 1e9, "a 300 mm wafer")
    defects_cm2: float | None = _price(0, 100, "defects in a cm², which set the yield")
    memory_gb: float | None = _price(0, 1e6, "a GB of memory")
    package: float | None = _price(0, 1e9, "packaging and test of a die")
    markup: float | None = _price(1, 1e3, "price against the cost of making it, which pays for design and masks")


def prices_at(spans: dict[str, Span], outlook: Outlook) -> dict[str, float]:
    return {name: span.at(outlook) for name, span in spans.items()}
