"""Numbers as short text."""


def figure(value: float) -> str:
    """Three significant digits, zeros included, or all those before the point."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}".rstrip(".")


def fine_figure(value: float) -> str:
    """About four digits, which tell a sweep's neighbouring points apart. Trailing zeros go, as an axis needs."""
    if 1000 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.4g}" if 0.001 <= abs(value) < 1000 or not value else f"{value:.3g}"


def scaled(value: float, unit: str = "") -> str:
    """With a prefix from k to P."""
    power = min(5, (len(str(int(value))) - 1) // 3)
    return f"{figure(value / 1000**power) if power else int(value)} {' kMGTP'[power].strip()}{unit}".rstrip()
