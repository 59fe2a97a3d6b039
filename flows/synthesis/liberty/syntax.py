"""Liberty's grammar: nested groups and their attributes, read from text and written back."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ....inputs.errors import InputError
from ....inputs.messages import show

MAX_DEPTH = 32

_GAP = r"(?:\s++|\\(?=[ \t]*\n)|/\*.*?\*/|//[^\n]*+)*+"
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_SLASH = r"/(?![*/])"
# Libraries leave semicolons out, so a bare value is a single word unless a semicolon ends it on its line.
_VALUE = rf'{_STRING}|(?:[^;:\n"{{}}/\\]++|{_SLASH})++(?=;)|(?:[^\s;"{{}}/\\]++|{_SLASH})++'
_ARGUMENTS = rf'(?:{_STRING}|[^()"{{}};/]++|/\*.*?\*/|/)*+'
_STATEMENT = re.compile(
    rf"(?:(\}})|([\w.]++){_GAP}(?::{_GAP}({_VALUE})|\(({_ARGUMENTS})\){_GAP}(\{{)?)){_GAP}(?:;{_GAP})*+", re.S
)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_COMMENT = re.compile(r"/\*.*?\*/", re.S)


class Attribute(NamedTuple):
    """`name : text;` or, if it is complex, `name (text);`. The text is as the file has it, quotes included."""

    name: str
    text: str
    is_complex: bool = False


@dataclass(slots=True)
class Group:
    """`kind (arguments) { body }`. The body keeps its order, since readers want a name defined before its use."""

    kind: str
    arguments: str
    body: list["Attribute | Group"] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return _words(self.arguments)

    @property
    def name(self) -> str:
        return next(iter(self.names), "")

    def groups(self, *kinds: str) -> list["Group"]:
        return [each for each in self.body if isinstance(each, Group) and (not kinds or each.kind in kinds)]

    def get(self, name: str) -> str:
        """An attribute's value without its quotes, or "" if the group does not have it."""
        text = next((each.text for each in self.body if isinstance(each, Attribute) and each.name == name), "")
        return _COMMENT.sub("", text).replace("\\\n", "").replace('"', "").strip()

    def number(self, name: str) -> float | None:
        if not (text := self.get(name)):
            return None
        if not (_NUMBER.fullmatch(text) and math.isfinite(float(text))):
            raise InputError(
                f"the {name} of the library's {self.kind} {show(self.name)} is {show(text)!r}; make it a number"
            )
        return float(text)

    def numbers(self, name: str) -> tuple[float, ...]:
        return tuple(map(float, _NUMBER.findall(self.get(name))))

    def without(self, unwanted: re.Pattern[str]) -> "Group":
        """A copy without the attributes and groups, at any depth, whose name or kind matches."""
        body = [
            each.without(unwanted) if isinstance(each, Group) else each
            for each in self.body
            if not unwanted.fullmatch(each.kind if isinstance(each, Group) else each.name)
        ]
        return Group(self.kind, self.arguments, body)

    def text(self) -> str:
        return "".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{self.kind} ({self.arguments}) {{\n"
        for each in self.body:
            if isinstance(each, Group):
                yield from each._lines()
            else:
                yield f"{each.name} ({each.text});\n" if each.is_complex else f"{each.name} : {each.text};\n"
        yield "}\n"


def parse_libraries(text: str, where: object) -> list[Group]:
    """The library groups of a file's text."""
    file = Group("", "")
    open_groups, at = [file], len(re.findall(f"^{_GAP}", text, re.S)[0])
    while match := _STATEMENT.match(text, at):
        closes, name, value, arguments, opens = match.groups()
        if closes:
            if len(open_groups) == 1:
                break
            open_groups.pop()
        elif opens:
            if len(open_groups) > MAX_DEPTH:
                break
            open_groups[-1].body.append(group := Group(name, arguments))
            open_groups.append(group)
        elif name == "include_file":
            raise InputError(f"{where} includes another file, {show(arguments or value)}; put that file's text in it")
        else:
            open_groups[-1].body.append(Attribute(name, arguments if value is None else value.strip(), value is None))
        at = match.end()
    if not (libraries := file.groups("library")):
        raise InputError(f"{where} holds no library group; give a Liberty (.lib or .lib.gz) file")
    if at < len(text):
        line, words = text.count("\n", 0, at) + 1, text[at : at + 60].partition("\n")[0]
        raise InputError(f"{where} is not valid Liberty in line {line}, {words!r}; correct it, or copy the file again")
    if len(open_groups) > 1:
        raise InputError(f"{where} ends inside a {open_groups[-1].kind} group, so it is cut short; copy it again")
    if len(libraries) < len(file.groups()):
        raise InputError(f"{where} has groups outside its library, so it closes a brace too many; correct it")
    return libraries


def _words(arguments: str) -> list[str]:
    return re.findall(r'[^\s,"\\]+', _COMMENT.sub("", arguments))
