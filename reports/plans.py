"""`plan` for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from ..flows.systems.planning import Fleet, PlanResult, Pool
from ..inputs.messages import counted
from .figures import figure, scaled
from .tables import table
from .trust import engine_sentence


def plan_parts(result: PlanResult) -> Iterator[RenderableType]:
    yield f"{result.model} for {service(result)}"
    yield f"That is {figure(result.requests_per_s)} requests a second. Every figure is modelled."
    header = ("device", "count", "tok/s\nper user", "first\ntoken, s", "$ per million\ntokens", "J per\ntoken")
    yield table(header, map(_summary, result.fleets), numbers=range(1, len(header)))
    for fleet in result.fleets:
        yield from _details(fleet)
        yield ""
    yield from result.notes


def service(result: PlanResult) -> str:
    target = result.target
    return (
        f"{counted(target.users, 'user')} at {target.speed:g} tok/s, with 95% of first tokens in "
        f"{target.first_token:g} s; prompts of {target.prompt:,} and answers of {target.output:,}"
    )


def _summary(fleet: Fleet) -> tuple[str, ...]:
    if not fleet.count:
        return fleet.device, "none"
    seconds = (fleet.first_token_ms or 0) / 1000
    figures = fleet.tokens_per_s_per_user, seconds, fleet.dollars_per_million_tokens, fleet.joules_per_token
    return fleet.device, f"{fleet.count:,}", *(figure(each or 0) for each in figures)


def _details(fleet: Fleet) -> Iterator[str]:
    yield f"{fleet.device}: {'limited by' if fleet.count else 'no fleet meets the targets;'} {fleet.limit}"
    if fleet.core:
        tried = f", the best of {fleet.cores_tried} tried" if fleet.cores_tried > 1 else ""
        yield f"  Core{tried}: {' '.join(f'{key}={size}' for key, size in fleet.core.items())}"
    if not fleet.count:
        return
    for pool in fleet.pools:
        size = f"{counted(pool.replicas, 'replica')} of {counted(pool.layout.count, 'device')}"
        yield f"  {pool.role.capitalize()}: {size} with {pool.layout}; {_duty(pool)}"
    parts = " + ".join(f"{figure(dollars)} {name}" for name, dollars in fleet.cost_parts.items())
    ends = f"{figure(fleet.cost_range['best'])} to {figure(fleet.cost_range['worst'])}"
    yield f"  $ per million tokens: {parts}; {ends} over the prices' ranges"
    yield f"  In all: ${figure(fleet.dollars_per_hour or 0)} an hour, and {scaled(fleet.watts or 0, 'W')}"
    if ranges := {key: ends for pool in fleet.pools for key, ends in pool.engine_range.items()}:
        yield f"  {engine_sentence(ranges)}"
    yield from (f"  {each}" for each in fleet.outside_measured)


def _duty(pool: Pool) -> str:
    duties = []
    if pool.bundle:
        prompts = "a prompt takes" if pool.bundle == 1 else f"{pool.bundle:,} prompts together take"
        duties.append(f"{prompts} {figure(pool.prompt_ms or 0)} ms, and prompts fill {pool.load:.0%} of the time")
    if pool.batch:
        duties.append(f"a batch of {pool.batch:,} takes {figure(pool.step_ms or 0)} ms a step")
    return "; ".join(duties)
