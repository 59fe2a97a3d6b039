"""A placed and routed design, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from ..flows import LayoutResult
from ..inputs.messages import counted
from .figures import area
from .wording import command_words


def layout_parts(result: LayoutResult) -> Iterator[RenderableType]:
    routing = "globally" if result.violations is None else f"in detail, with {counted(result.violations, 'violation')}"
    yield f"{command_words(result.design)}\nNangate45, {result.recipe} recipe, routed {routing}"
    yield f"Die: {result.die_um[0]:,.0f} × {result.die_um[1]:,.0f} µm = {area(result.die_area_um2)}"
    yield (
        f"On it: {area(result.cell_area_um2)} in {result.cells:,} cells, and {area(result.macro_area_um2)} in "
        f"macros. Synthesis gave {area(result.synthesized_area_um2)} for both."
    )
    yield f"Wires: {result.wire_length_um / 1000:,.1f} mm"
    yield (
        f"Critical path: {result.critical_path_ns:.2f} ns; {'meets' if result.meets_clock else 'MISSES'} "
        f"{result.clock_mhz:g} MHz. Synthesis gave {result.synthesized_path_ns:.2f} ns."
    )
    yield f"Worst hold slack: {result.hold_slack_ns:.3f} ns"
    yield "Wires are timed from their global routes, at one corner, and macros are modelled. This is no sign-off."
    yield f"The DEF and the reports are beside {result.picture}"
