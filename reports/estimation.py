"""An estimate for a system, for a terminal."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import RenderableType

from ..flows.systems.estimation import EstimateResult, PartTime
from ..inputs.messages import counted
from .figures import figure
from .tables import table
from .trust import engine_sentence

_SMALLEST_SHARE = 0.01


def estimate_parts(result: EstimateResult) -> Iterator[RenderableType]:
    layout, memory, limits = result.layout, result.memory, result.limits
    searched = f" (the best of {result.layouts_tried:,} layouts)" if result.layouts_tried > 1 else ""
    nodes = f" in {layout.nodes} nodes" if layout.nodes > 1 else ""
    yield f"{result.model} on {layout.count:,} × {result.device}{nodes}: {layout}{searched}"
    yield f"Batch {result.batch:,}, context {result.context:,}. Every figure is modelled."
    if die := result.die:
        yield (
            f"A die has {figure(die.area_mm2)} mm²: {figure(die.logic_mm2)} of logic (scaled from the area recipe), "
            f"{figure(die.sram_mm2)} of SRAM and {figure(die.phy_mm2)} of PHYs. It runs at {die.clock_mhz:,.0f} MHz. "
            f"Its stacks give {figure(die.hbm_tb_s)} TB/s, and its cores' ports take {figure(die.ports_tb_s)}."
        )
    yield _times("decode step", result.parts)
    speed = result.tokens_per_s_per_user * result.step_ms / result.bound_ms
    prefill = result.prefill
    rows = (
        ("step, ms", figure(result.step_ms), figure(result.bound_ms), limits["step"]),
        ("tok/s per user", figure(result.tokens_per_s_per_user), figure(speed), ""),
        ("tok/s in all", figure(result.tokens_per_s), figure(speed * result.batch), ""),
        ("first token, ms", figure(result.first_token_ms), figure(prefill.bound_ms), limits["first_token"]),
        ("power, W", figure(result.watts), "", limits["power"]),
        ("J per token", figure(result.joules_per_token), "", ""),
        ("$ per million tokens, decoding only", figure(result.dollars_per_million_tokens), "", ""),
    )
    yield table(("", "expected", "physical\nbound", "limited by"), rows, numbers=(1, 2))
    if result.engine_range:
        yield engine_sentence(result.engine_range)
    if result.system.drafts:
        yield f"A step checks {counted(result.system.drafts, 'draft')} and gives {result.tokens_per_step:.2f} tokens."
    yield f"The first token's time, ms: {_shares({part.name: part.ms for part in prefill.parts}, 4)}"
    if prefill.reused or result.system.cached:
        yield f"The prefix cache has {prefill.reused:,} of the prompt's {prefill.tokens:,} tokens."
    yield f"Power, W: {_shares(result.power)}"
    yield f"The fullest device's memory, GB: {_shares(memory.parts)}"
    needs = f"it needs {figure(memory.needed_gb)} GB of {figure(memory.capacity_gb)}"
    if result.fits:
        yield f"It fits: {needs}."
    else:
        yield f"It DOES NOT FIT, by {figure(result.missing_gb)} GB: {needs}, mostly for the {limits['memory']}."
    if result.range:
        ends = (
            (
                name,
                each.die.cores,
                *map(
                    figure, (each.die.area_mm2, each.die.clock_mhz, each.score.tokens_per_s_per_user, each.score.watts)
                ),
            )
            for name, each in result.range.items()
        )
        yield table(
            ("process scaling", "cores", "die, mm²", "MHz", "tok/s per user", "power, W"), ends, numbers=range(1, 6)
        )
    yield from result.notes
    yield from result.outside_measured


def _times(heading: str, parts: Sequence[PartTime]) -> RenderableType:
    whole = sum(part.ms for part in parts)
    shown = [part for part in parts if part.ms >= _SMALLEST_SHARE * whole]
    rows = [(part.name, part.ms, "" if part.limit == part.name else part.limit) for part in shown]
    if len(shown) < len(parts):
        rows.append(("the rest", whole - sum(part.ms for part in shown), ""))
    cells = ((name, figure(ms), f"{ms / whole:.0%}", limit) for name, ms, limit in rows)
    return table((heading, "ms", "share", "limited by"), cells, numbers=(1, 2))


def _shares(parts: Mapping[str, float], most: int = 8) -> str:
    items = list(parts.items())
    if len(items) > most:
        items[most:] = [("the rest", sum(value for _, value in items[most:]))]
    return ", ".join(f"{name} {figure(value)}" for name, value in items)
