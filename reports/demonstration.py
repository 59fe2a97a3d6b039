"""The demo's result, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from ..flows import DemoResult
from .figures import area
from .sweeps import summary
from .tables import table
from .verification import verdict
from .wording import SYNTHESIS_CAVEAT, speed, timer_note


def demo_parts(result: DemoResult) -> Iterator[RenderableType]:
    rows = (
        (
            unit.generated.top,
            verdict(all(run.passed for run in unit.verified)),
            f"{max(row.error for row in unit.accuracy):.1e}",
            area(unit.synthesized.area_um2.total),
            f"{unit.synthesized.critical_path_ns:.2f}",
        )
        for unit in result.units
    )
    yield table(("unit", "simulation", "relative RMS error", "area", "critical path, ns"), rows, numbers=(2, 3, 4))
    first = result.units[0].synthesized
    yield f"Mapped by the {first.recipe} recipe, and timed by {timer_note(first)}.\n{SYNTHESIS_CAVEAT}"
    yield f"A sweep of chips for nano-kpu's model. {summary(result.sweep)}"
    yield f"\nThe RTL of a chip continues a sentence with {result.chip.design.model}:\n"
    yield Text(f"    {result.chip.sequences[0].text}\n", style="bold")
    yield Text.assemble("Against its exact model: ", verdict(result.chip.passed), f". {speed(result.chip)}")
