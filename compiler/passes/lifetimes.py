"""When each buffer or variable of a program is in use."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from ..program import Command, Condition, If, Loop, Statement

Key = TypeVar("Key", bound=Hashable)


def lifetimes(statements: list[Statement], used_by: Callable[[Command | Condition], Iterable[Key]]) -> dict[Key, range]:
    """Gives ranges of places in the program. What is used both inside and outside a loop lives through all of it."""
    firsts, lasts, loops, place = dict[Key, int](), dict[Key, int](), list[tuple[int, int, set[Key]]](), 0

    def use(user: Command | Condition, within: set[Key]) -> None:
        nonlocal place
        for key in used_by(user):
            firsts.setdefault(key, place)
            lasts[key] = place
            within.add(key)
        place += 1

    def walk(statements: list[Statement], within: set[Key]) -> None:
        for each in statements:
            if isinstance(each, Command):
                use(each, within)
            elif isinstance(each, If):
                use(each.condition, within)
                walk(each.body + each.otherwise, within)
            elif isinstance(each, Loop):
                start, inner = place, set[Key]()
                walk(each.body, inner)
                use(each.condition, inner)
                loops.append((start, place - 1, inner))
                within |= inner

    walk(statements, set())
    for start, end, keys in loops:
        for key in keys:
            if firsts[key] < start or lasts[key] > end:
                firsts[key], lasts[key] = min(firsts[key], start), max(lasts[key], end)
    return {key: range(first, lasts[key] + 1) for key, first in firsts.items()}
