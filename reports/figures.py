"""Numbers as short text."""

import math

_LEAST_IN_MM2 = 10_000


def figure(value: float) -> str:
    """Three significant digits, zeros included, or all those before the point."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}".rstrip(".")


def fine_figure(value: float) -> str:
    """About four digits, which tell a sweep's neighbouring points apart. Trailing zeros go, as an axis needs."""
    if 1e7 <= abs(value) < 1e18:
        power = math.floor(math.log10(abs(value)) / 3)
        return f"{value / 1000**power:.4g} {'MGTP'[power - 2]}"
    if 1000 <= abs(value) < 1e7:
        return f"{value:,.0f}"
    return f"{value:.4g}" if 0.001 <= abs(value) < 1000 or not value else f"{value:.3g}"


def scaled(value: float, unit: str = "") -> str:
    """With a prefix from k to P."""
    power = min(5, (len(str(int(value))) - 1) // 3)
    return f"{figure(value / 1000**power) if power else int(value)} {' kMGTP'[power].strip()}{unit}".rstrip()


def area(um2: float) -> str:
    return f"{fine_figure(um2 / 1e6)} mm²" if um2 >= _LEAST_IN_MM2 else f"{um2:,.0f} µm²"


def area_sum(logic_um2: float, macros_um2: float) -> str:
    total = area(logic_um2 + macros_um2)
    return f"{total} ({area(logic_um2)} of logic and {area(macros_um2)} of macros)" if macros_um2 else total


def with_prefix(value: float, unit: str) -> str:
    """An energy or a power, with the prefix from f to P that leaves it between 1 and 1,000."""
    power = max(-5, min(5, math.floor(math.log10(float(f"{value:.3g}")) / 3))) if value > 0 else 0
    return f"{figure(value / 1000**power) if value else 0} {'fpnµm kMGTP'[power + 5].strip()}{unit}"
