"""The statements of a generated module, with the condition under which each arm of a choice is taken."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..hw.rtl import RtlModule
from .probes import Probe, signals_of

_ASSIGNMENT = re.compile(r"^  (?:wire (?:\[\d+:0\] )?|assign )(\w+) = ([^;]*);", re.M)
_UPDATE = re.compile(r"^    (else )?(?:if \(([^;]*?)\) )?(\w+) <= ([^;]*);(?=(\n    else )?)", re.M)
_INSTANCE = re.compile(r"^  (\w+) (\w+) \(\n([^;]*);", re.M)
_PIN = re.compile(r"^    \.(\w+)\(([^.]*)\)(?:,\n|\n  \))", re.M)


@dataclass(frozen=True)
class Statement:
    """It starts on `line`, and gives `target` its value. An arm is the tests that all hold when it is taken."""

    line: int
    target: Probe
    arms: tuple[tuple[str, ...], ...]


def statements_of(module: RtlModule, modules: Mapping[str, RtlModule]) -> list[Statement]:
    """Assignments that are not of a constant, branches of registers, and connections that hold an operator."""
    text, widths = module.verilog, signals_of(module)
    found: list[tuple[int, Probe, list[tuple[str, ...]]]] = []
    for match in _ASSIGNMENT.finditer(text):
        if re.search(r"(?<![\w'])[A-Za-z_]", match[2]):
            found.append((match.start(), Probe(match[1], widths[match[1]]), [*_arms(match[2], ())]))
    passed_over: tuple[str, ...] = ()
    for match in _UPDATE.finditer(text):
        is_else, test, name, value, has_else = match.groups()
        path = passed_over = passed_over if is_else else ()
        arms = [*_arms(test or "", path)]
        if test:
            path, passed_over = (*path, f"({test})"), (*path, f"!({test})")
            arms += [] if has_else else [passed_over]
        found.append((match.start(), Probe(name, widths[name]), [*arms, *[path] * bool(path), *_arms(value, path)]))
    for instance in _INSTANCE.finditer(text):
        ports = {port.name: port.width for port in modules[instance[1]].ports}
        for pin in _PIN.finditer(text, *instance.span(3)):
            if re.search(r"[-~&|^+*<>=?]", pin[2]):
                found.append((pin.start(), Probe(f"{instance[2]}.{pin[1]}", ports[pin[1]]), [*_arms(pin[2], ())]))
    return [Statement(text.count("\n", 0, at) + 1, target, tuple(arms)) for at, target, arms in sorted(found)]


def _arms(expression: str, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The exporter brackets every choice that is inside something else."""
    if "?" not in expression:
        return
    depth = opened = 0
    marks, groups = list[int](), list[str]()
    for mark in re.finditer(r"[][(){}?:]", expression):
        if mark[0] in "([{":
            depth, opened = depth + 1, opened if depth else mark.end()
        elif mark[0] in ")]}":
            depth -= 1
            groups += [] if depth else [expression[opened : mark.start()]]
        elif not depth:
            marks.append(mark.start())
    if not marks:
        for group in groups:
            yield from _arms(group, path)
        return
    question, colon = marks
    test = expression[:question].strip()
    yield from _arms(test, path)
    for holds, value in ((test, expression[question + 1 : colon]), (f"!{test}", expression[colon + 1 :])):
        yield (*path, holds)
        yield from _arms(value, (*path, holds))
