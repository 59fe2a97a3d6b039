"""Liberty's Boolean expressions, as functions of anything that has the operators ~, &, | and ^."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import Any

from ....inputs.errors import ToolError
from ....inputs.messages import show

MOST_NESTING = 100

Function = Callable[[Mapping[str, Any]], Any]


@cache
def parse_function(text: str) -> Function:
    """The function takes a value for each name in the expression, and for "0" and "1" if it has those."""
    tokens = re.findall(r"\w+|\S", text)[::-1]
    unreadable = ToolError(f"the library has the function {show(text)!r}, which is not a Boolean expression")

    def take(marks: str) -> bool:
        return bool(tokens and tokens[-1] in marks and tokens.pop())

    def either(depth: int) -> Function:
        terms = [both(depth)]
        while take("|+"):
            terms.append(both(depth))
        return _apply(operator.or_, terms)

    def both(depth: int) -> Function:
        terms = [unlike(depth)]
        while take("&*") or (tokens and tokens[-1] not in "|+)"):
            terms.append(unlike(depth))
        return _apply(operator.and_, terms)

    def unlike(depth: int) -> Function:
        terms = [single(depth)]
        while take("^"):
            terms.append(single(depth))
        return _apply(operator.xor, terms)

    def single(depth: int) -> Function:
        if depth > MOST_NESTING:
            raise ToolError(f"the library's function {show(text)!r} nests over {MOST_NESTING} deep; simplify it")
        if take("!"):
            return _invert(single(depth + 1))
        if take("("):
            value = either(depth + 1)
            if not take(")"):
                raise unreadable
        elif tokens and re.fullmatch(r"\w+", tokens[-1]):
            value = operator.itemgetter(tokens.pop())
        else:
            raise unreadable
        is_inverted = False
        while take("'"):
            is_inverted = not is_inverted
        return _invert(value) if is_inverted else value

    function = either(0)
    if tokens:
        raise unreadable
    return function


def _apply(operation: Callable[[Any, Any], Any], terms: Sequence[Function]) -> Function:
    return terms[0] if len(terms) == 1 else lambda values: reduce(operation, [term(values) for term in terms])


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
