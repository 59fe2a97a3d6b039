"""Liberty's Boolean expressions, as functions of anything that has the operators ~, &, | and ^."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from ....inputs.errors import ToolError
from ....inputs.messages import show

MOST_TOKENS = 200

Function = Callable[[Mapping[str, Any]], Any]


@cache
def parse_function(text: str) -> Function:
    """The function takes a value for each name in the expression, and for "0" and "1" if it has those."""
    tokens = re.findall(r"\w+|\S", text)[::-1]
    unreadable = ToolError(f"the library has the function {show(text)!r}, which is not a Boolean expression")

    def take(marks: str) -> bool:
        return bool(tokens and tokens[-1] in marks and tokens.pop())

    def either() -> Function:
        value = both()
        while take("|+"):
            value = _apply(operator.or_, value, both())
        return value

    def both() -> Function:
        value = unlike()
        while take("&*") or (tokens and tokens[-1] not in "|+)"):
            value = _apply(operator.and_, value, unlike())
        return value

    def unlike() -> Function:
        value = single()
        while take("^"):
            value = _apply(operator.xor, value, single())
        return value

    def single() -> Function:
        if take("!"):
            return _invert(single())
        if take("("):
            value = either()
            if not take(")"):
                raise unreadable
        elif tokens and re.fullmatch(r"\w+", tokens[-1]):
            value = operator.itemgetter(tokens.pop())
        else:
            raise unreadable
        while take("'"):
            value = _invert(value)
        return value

    if len(tokens) > MOST_TOKENS:
        raise unreadable
    function = either()
    if tokens:
        raise unreadable
    return function


def _apply(operation: Callable[[Any, Any], Any], left: Function, right: Function) -> Function:
    return lambda values: operation(left(values), right(values))


def _invert(function: Function) -> Function:
    return lambda values: ~function(values)


def names_in(text: str) -> set[str]:
    return set(re.findall(r"\b[A-Za-z_]\w*", text))


def truth_table(text: str, inputs: Sequence[str]) -> int | None:
    """The expression's value for each state of the inputs, a bit each, or None if it depends on more than them."""
    states = range(1 << len(inputs))
    columns = {pin: sum((state >> at & 1) << state for state in states) for at, pin in enumerate(inputs)}
    try:
        return parse_function(text)(columns | {"0": 0, "1": -1}) % (1 << len(states))
    except (KeyError, ToolError):
        return None
