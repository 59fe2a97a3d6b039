"""How long jobs say what they are doing."""

from collections.abc import Callable

Progress = Callable[[str], None]


def quiet(step: str) -> None:
    """Reports nothing."""
