"""How memories were tiled onto a user's macros, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from ..flows.generation.tiling import Tiling
from .tables import table


def tiling_parts(tiling: Tiling | None) -> Iterator[RenderableType]:
    if not (tiling and tiling.memories):
        return
    rows = (
        (
            row.module.removeprefix(f"{tiling.top}_"),
            row.instances,
            f"{row.bits:,}",
            ", ".join(f"{count} × {name.removeprefix(f'{tiling.top}_')}" for name, count in row.macros.items()),
            f"{row.wasted_bits:,}",
        )
        for row in tiling.memories
    )
    yield table(("memory", "instances", "bits", "macros in each", "bits wasted"), rows, numbers=(1, 2, 4))
    share = f" ({tiling.wasted_bits / tiling.macro_bits:.0%})" if tiling.macro_bits else ""
    yield (
        f"Tiling wastes {tiling.wasted_bits:,} of the macros' {tiling.macro_bits:,} bits{share}. "
        f"Another {tiling.bits_in_gates:,} bits became flip-flops."
    )
