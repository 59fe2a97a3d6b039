"""Which form sums and products take in the logic that is being built."""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar

from ...hw.params import Arithmetic

_is_plain = ContextVar("is_plain", default=False)


def is_plain() -> bool:
    """Whether to write `*` and `+` in place of adder trees. Both forms must give the same bits in every cycle."""
    return _is_plain.get()


@contextmanager
def built_with(arithmetic: Arithmetic) -> Generator[None]:
    """Sets the form for all that is elaborated meanwhile. The parts of a plain design are plain, whatever they ask."""
    token = _is_plain.set(is_plain() or arithmetic == "plain")
    try:
        yield
    finally:
        _is_plain.reset(token)
