"""Compiles the models' loops with Numba, which is imported only when the first of them runs.

A `compilable` function stays plain Python. Called with arrays it runs on NumPy, and in a `compiled` loop it becomes
machine code for single 64-bit integers. There a shift must be by 0 to 63 bits, and no array can be made.
"""

import dataclasses
import logging
import weakref
from collections import namedtuple
from collections.abc import Callable
from functools import cache, cached_property, partial, wraps
from inspect import getfile
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..hw import params
from ..hw.formats.blocks import ceil_div
from ..hw.params import UnitParams
from ..toolchain.cache import digest, file_digest, source_digest

# One integer, or an array of them.
Integers = Any
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Counting references to arrays would cost more than the arithmetic. A bad index is an IndexError, as in NumPy.
_OPTIONS: Any = {"_nrt": False, "boundscheck": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_POWERS_OF_TWO = 1 << np.arange(63, dtype=np.int64)
_unregistered: list[tuple[Callable[..., Any], dict[str, bool]]] = []
_tuples: dict[int, tuple[Any, ...]] = {}
_typed_kinds: dict[type, type] = {}


def where(condition: Any, chosen: Integers, other: Integers) -> Integers:
    return np.where(condition, chosen, other)


def unsigned_bit_length(values: Integers) -> Integers:
    return _POWERS_OF_TWO.searchsorted(values, side="right")


def compilable(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Lets compiled code call the function."""
    _unregistered.append((function, _OPTIONS))
    return function


def unchecked(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """As `compilable`, without checks of indices, which keep a loop from using the processor's vectors."""
    _unregistered.append((function, _OPTIONS | {"boundscheck": False}))
    return function


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compiles a function when it is first called, or loads it from Numba's cache.

    It takes integers, arrays and tuples. Of a format, an instruction or a unit's parameters it sees only the fields and
    properties that are integers, arrays or formats.
    """
    machine_code = cache(partial(_compile, function))

    @wraps(function)
    def call(*arguments: Any) -> Result:
        return machine_code()(*[_tuple_of(each) if _is_record(type(each)) else each for each in arguments])

    return call  # pyright: ignore[reportReturnType]


def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    from numba import njit
    from numba.extending import register_jitable

    _register_primitives()
    _log_the_first_compilation()
    while _unregistered:
        helper, options = _unregistered.pop()
        register_jitable(forceinline=True, **options)(helper)
    # Numba's cache notices edits only to the function's own file, so its name stands for all that it may use.
    function.__qualname__ += "_" + digest(
        _source_key(), file_digest(*sorted(Path(getfile(function)).parent.glob("*.py")))
    )
    return njit(cache=True, **_OPTIONS)(function)


@cache
def _source_key() -> str:
    files = __file__, params.__file__
    return digest(source_digest("models/exact", "hw/core", "hw/formats", "hw/units"), file_digest(*files))


@cache
def _register_primitives() -> None:
    """`hw` cannot mark `ceil_div` as compilable, and NumPy has no form of the other two for single integers."""
    from numba.cpython.unsafe.numbers import leading_zeros
    from numba.extending import overload, register_jitable

    register_jitable(forceinline=True, **_OPTIONS)(ceil_div)
    native = partial(overload, strict=False, jit_options=_OPTIONS | {"forceinline": True})
    native(where)(lambda condition, chosen, other: lambda condition, chosen, other: chosen if condition else other)
    native(unsigned_bit_length)(lambda values: lambda values: 64 - leading_zeros(values))  # pyright: ignore


@cache
def _log_the_first_compilation() -> None:
    """Only Numba knows when its cache misses, and the wait that follows would look like a hang."""
    from numba.core import event

    log_once = cache(partial(logging.getLogger(__name__).info, "compiling kpugen's own models with Numba, once"))

    class Listener(event.Listener):
        def on_start(self, event: Any) -> None:
            log_once()

        def on_end(self, event: Any) -> None:
            pass

    event.register("numba:compile", Listener())


@cache
def _is_record(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or issubclass(kind, UnitParams)


def _tuple_of(record: Any) -> tuple[Any, ...]:
    """Goes by identity while the record lives, since hashing it takes as long as a short instruction does."""
    if id(record) not in _tuples:
        _tuples[id(record)] = _typed(_as_tuple(record))
        weakref.finalize(record, _tuples.pop, id(record), None)
    return _tuples[id(record)]


def _typed(members: tuple[Any, ...]) -> tuple[Any, ...]:
    """A tuple that states its type, which Numba would otherwise work out from every field in every call."""
    if type(members) not in _typed_kinds:
        from numba import typeof
        from numba.extending import typeof_impl

        stated = typeof(members)
        kind = type("Typed", (tuple,), {"_numba_type_": stated})
        typeof_impl.register(kind)(lambda *_: stated)
        _typed_kinds[type(members)] = kind
    return _typed_kinds[type(members)](members)


def _as_tuple(record: Any) -> tuple[Any, ...]:
    # A chip's own form of a unit has the same bits, so it shares the machine code.
    kinds, members = type(record).__mro__, {}
    kind = next(each for each in kinds if "kind" in vars(each)) if isinstance(record, UnitParams) else kinds[0]
    for name in _member_names(kind):
        member = getattr(record, name)
        if isinstance(member, int | np.integer):
            members[name] = int(member)
        elif isinstance(member, np.ndarray):
            members[name] = member
        elif _is_record(type(member)):
            members[name] = _as_tuple(member)
    return _tuple_type(f"{kind.__name__}Tuple", tuple(members))(**members)


@cache
def _member_names(kind: Any) -> list[str]:
    fields = kind.model_fields if issubclass(kind, UnitParams) else [each.name for each in dataclasses.fields(kind)]
    return [*fields, *(name for name, member in vars(kind).items() if isinstance(member, property | cached_property))]


@cache
def _tuple_type(name: str, fields: tuple[str, ...]) -> Any:
    """Numba's cache finds a type again by its name in this module."""
    globals()[name] = namedtuple(name, fields)  # pyright: ignore[reportUntypedNamedTuple]
    return globals()[name]
