"""What all parameter objects share: frozen, keyword-only, validated once, with readable errors."""

import difflib
import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import InputError
from .streams import Stream


def suggest(wrong: str, known: Iterable[str]) -> str:
    """The end of an error message: the likely meaning of a mistyped word, or else all the choices."""
    choices = list(known)
    close = difflib.get_close_matches(wrong.lower(), choices, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"


def show(value: object) -> str:
    """A value as a user would type it, cut short if it is long."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if len(text) <= 40 else f"{text[:40]}..."


class Choices(BaseModel):
    """Named values that a user can set."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    kind: ClassVar[str]

    def __init__(self, **choices: Any) -> None:
        try:
            super().__init__(
                **{key: each.item() if isinstance(each, np.generic) else each for key, each in choices.items()}
            )
        except ValidationError as error:
            raise InputError(f"{self.kind}: {self._explain(error.errors()[0])}") from None

    def replace(self, **choices: Any) -> Self:
        """A validated copy with some choices changed. Defaults that follow other choices are worked out anew."""
        return type(self)(**{**self.model_dump(exclude_unset=True), **choices})

    def __str__(self) -> str:
        return " ".join([self.kind, *(f"{key}={show(value)}" for key, value in self.choices.items())])

    @classmethod
    def key_of(cls, field: str) -> str:
        """What files and the command line call a field."""
        return field

    @property
    def choices(self) -> dict[str, Any]:
        """Every value, by its key."""
        return {self.key_of(field): value for field, value in self.model_dump().items()}

    @classmethod
    def allowed(cls, key: str) -> str:
        """The values that a parameter takes, in words."""
        field = cls.model_fields[key]
        if field.examples:
            return field.examples[0]
        if field.annotation is bool:
            return "true or false"
        if options := get_args(field.annotation):
            return f"{', '.join(options[:-1])} or {options[-1]}"
        low, high = field.metadata[:2]
        return f"{low.ge} to {high.le}"

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        if not problem["loc"]:
            return str(problem["ctx"]["error"])
        key = str(problem["loc"][0])
        if key not in cls.model_fields:
            return f"there is no parameter {show(key)}; {suggest(key, cls.model_fields)}"
        if problem["type"] == "missing":
            return f"{cls.key_of(key)} is missing; give {cls.allowed(key)}"
        cause = {
            "greater_than_equal": "is too small",
            "less_than_equal": "is too large",
            "int_type": "is not a whole number",
            "value_error": problem.get("ctx", {}).get("error"),
        }.get(problem["type"], "is not valid")
        choice = f"{cls.key_of(key)}={show(problem['input'])}"
        if problem["type"] in ("int_type", "float_type") and re.fullmatch(r"[0-9]{1,30}", str(problem["input"])):
            return f"{cls.key_of(key)}={show(problem['input'])!r} is text, not a number; remove the quotes"
        return f"{choice} {cause}; choose {cls.allowed(key)}"


class UnitParams(Choices):
    """The choices that define a unit or a chip. Every width and latency derives from them."""

    @property
    @abstractmethod
    def size_label(self) -> str:
        """The main sizes, short enough for a module name."""

    @property
    @abstractmethod
    def streams(self) -> tuple[Stream, ...]: ...

    @property
    @abstractmethod
    def timing(self) -> dict[str, int]:
        """Exact cycle counts without stalls, each under its description."""

    @property
    @abstractmethod
    def parallelism(self) -> tuple[int, str]:
        """How many like pieces of work it does per cycle, and what one is called."""
