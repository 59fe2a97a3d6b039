"""Immutable records that are quick to make."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

Record = TypeVar("Record")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(*, eq: bool = True, kw_only: bool = False) -> Callable[[type[Record]], type[Record]]:
    """A dataclass that the type checker keeps frozen.

    One that Python keeps frozen takes five times as long to make, and the compiler makes thousands for each chip.
    """
    return dataclass(eq=eq, unsafe_hash=eq, kw_only=kw_only)


def changed(original: Record, /, **fields: Any) -> Record:
    """As `dataclasses.replace`, for a `record`, in a fifth of the time."""
    copy = object.__new__(type(original))
    copy.__dict__ = original.__dict__ | fields
    if len(copy.__dict__) > len(original.__dict__):
        raise TypeError(f"{type(original).__name__} has no field {min(fields.keys() - original.__dict__.keys())}")
    return copy
