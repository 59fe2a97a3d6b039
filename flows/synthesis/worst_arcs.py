"""A copy of a Liberty file with one worst-case timing arc where it has one per state of the other inputs.

A timer takes the slowest of those arcs anyway, but keeps them all for every instance: 54 for an AOI222. Merged,
a large array is timed in a fraction of the time and memory, and never reads faster.
"""

import re
from collections.abc import Iterator

_TIMING_GROUP = re.compile(r"timing\s*\(\s*\)\s*\{(?:[^{}]++|\{[^{}]*+\})*\}")
_CONDITION = re.compile(r'\b(when|sdf_cond)\s*:\s*"[^"]*"\s*;')
_VALUES = re.compile(r"values\s*\([^)]*\)")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


def merge_conditional_arcs(liberty: str) -> str:
    return "".join(map(_merge_pin, re.split(r"(?=\n\s*pin\s*\()", liberty)))


def _merge_pin(text: str) -> str:
    # Arcs merge only if all else is alike: the related pin, the sense, and the tables' indices.
    alike: dict[str, list[str]] = {}
    for group in _TIMING_GROUP.findall(text):
        alike.setdefault(_outline(group), []).append(group)

    def merged(match: re.Match[str]) -> str:
        groups = alike.pop(_outline(match[0]), None)
        if not groups:
            return ""
        worst = _worst_numbers(groups)
        return _VALUES.sub(lambda table: _NUMBER.sub(lambda _: next(worst), table[0]), _CONDITION.sub("", groups[0]))

    return _TIMING_GROUP.sub(merged, text)


def _outline(group: str) -> str:
    return "".join(_VALUES.sub("", _CONDITION.sub("", group)).split())


def _worst_numbers(groups: list[str]) -> Iterator[str]:
    numbers = (_NUMBER.findall(" ".join(_VALUES.findall(group))) for group in groups)
    return (max(choices, key=float) for choices in zip(*numbers, strict=True))
