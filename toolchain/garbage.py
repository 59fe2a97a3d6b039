"""Tunes Python's garbage collector, to save time in commands that make many objects."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Work that makes millions of small objects would spend a fifth of its time on looking them over."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def spare_the_last_collection() -> None:
    """Python would look over every object of Numba and the other libraries as it exits."""
    atexit.register(gc.freeze)
