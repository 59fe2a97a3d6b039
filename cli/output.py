"""How every command prints its result."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from .. import reports

if TYPE_CHECKING:
    from ..reports.terminal import Result

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]


def show_result(
    result: "Result", as_json: bool, *, profile: bool = False, assumptions: bool = False, **extra: Any
) -> None:
    """`extra` gives further keys to the JSON object."""
    if as_json:
        print(reports.to_json(result, **extra))
    else:
        reports.print_result(result, profile=profile, assumptions=assumptions)
