"""The command that shows and fetches the outside tools."""

from typing import Annotated

import typer

from .. import flows
from .output import AsJson, show_result
from .progress import shown_progress


def doctor(
    install: Annotated[bool, typer.Option("--install", help="First fetch what is missing into the cache.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the tools, and how to get those that are missing."""
    with shown_progress() as progress:
        result = flows.doctor(install=install, progress=progress)
    show_result(result, as_json)
