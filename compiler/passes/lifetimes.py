"""When each buffer or variable of a program is in use."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from ..program import Command, Condition, If, Loop, Statement

Key = TypeVar("Key", bound=Hashable)


def lifetimes(statements: list[Statement], used_by: Callable[[Command | Condition], Iterable[Key]]) -> dict[Key, range]:
    """Gives ranges of places in the program. What is used both inside and outside a loop lives through all of it."""
    users, loops = list[Command | Condition](), list[tuple[int, int]]()
    _flatten(statements, users, loops)
    uses = [list(used_by(user)) for user in users]
    firsts, lasts = dict[Key, int](), dict[Key, int]()
    for place, keys in enumerate(uses):
        for key in keys:
            firsts.setdefault(key, place)
            lasts[key] = place
    for start, end in loops:
        for key in set().union(*uses[start : end + 1]):
            if firsts[key] < start or lasts[key] > end:
                firsts[key], lasts[key] = min(firsts[key], start), max(lasts[key], end)
    return {key: range(first, lasts[key] + 1) for key, first in firsts.items()}


def _flatten(statements: list[Statement], users: list[Command | Condition], loops: list[tuple[int, int]]) -> None:
    """Adds commands and conditions to `users`, and each loop's first and last place to `loops`, innermost first."""
    for each in statements:
        if isinstance(each, Command):
            users.append(each)
        elif isinstance(each, If):
            users.append(each.condition)
            _flatten(each.body + each.otherwise, users, loops)
        elif isinstance(each, Loop):
            start = len(users)
            _flatten(each.body, users, loops)
            loops.append((start, len(users)))
            users.append(each.condition)
