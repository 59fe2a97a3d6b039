"""What all parameter objects share: frozen, keyword-only, validated once, with readable errors."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..inputs.errors import ChoiceError, InputError
from ..inputs.messages import show, suggest
from ..inputs.numerals import SWITCHES, read_number, read_size, why_unread
from .streams import Stream

Arithmetic = Literal["heaps", "plain"]


def arithmetic_choice() -> Any:
    return Field(default="heaps", description="sums as trees of full adders, or as `*` and `+`; the bits are the same")


def registered_ports_choice() -> Any:
    return Field(default=False, description="a register on each stream, for two more cycles of latency")


def memory_ports_choice() -> Any:
    return Field(default=2, ge=1, le=2, description="ports of the large macros; those with one have half the area")


class Choices(BaseModel):
    """Named values that a user can set."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    kind: ClassVar[str]

    def __init__(self, /, **choices: Any) -> None:
        readers = _readers(type(self))
        for field, given in choices.items():
            value = given.item() if isinstance(given, np.generic) else given
            choices[field] = readers[field](value) if field in readers and isinstance(value, str | float) else value
        try:
            super().__init__(**choices)
        except ValidationError as error:
            problem = error.errors()[0]
            message, key = f"{self.kind}: {self._explain(problem)}", "".join(map(str, problem["loc"][:1]))
            is_alone = key and problem["type"] != "missing"
            raise (ChoiceError(message, self.key_of(key)) if is_alone else InputError(message)) from None

    def replace(self, /, **choices: Any) -> Self:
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
        given = problem["input"]
        has_multiple = _readers(cls).get(key) is _read_kib and isinstance(given, str) and read_size(given) != given
        cause = {
            "greater_than_equal": "is too small",
            "less_than_equal": "is too large",
            "int_type": "is ambiguous, as it counts KiB already" if has_multiple else why_unread(given, is_count=True),
            "float_type": why_unread(given, is_count=False),
            "value_error": problem.get("ctx", {}).get("error"),
        }.get(problem["type"], "is not valid")
        return f"{cls.key_of(key)}={show(given)} {cause}; choose {cls.allowed(key)}"


def _read_kib(value: Any) -> Any:
    return value if isinstance(value, str) and set(value.lower()) & set("km") else read_size(value)


def _read_switch(value: Any) -> Any:
    return SWITCHES.get(str(value).strip().lower(), value)


@cache
def _readers(kind: type[Choices]) -> dict[str, Callable[[Any], Any]]:
    """What each field makes of text. An amount of tokens is a count, even where a model takes it as a real number."""
    readers: dict[str, Callable[[Any], Any]] = {}
    for name, field in kind.model_fields.items():
        types = (field.annotation, *get_args(field.annotation))
        if int in types or (float in types and name.endswith("_tokens")):
            readers[name] = _read_kib if name.endswith("_kib") else read_size
        elif float in types or bool in types:
            readers[name] = read_number if float in types else _read_switch
    return readers


class UnitParams(Choices):
    """The choices that define a unit or a chip. Every width and latency derives from them."""

    @classmethod
    def key_of(cls, field: str) -> str:
        return field.replace("memories_", "memories.")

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
