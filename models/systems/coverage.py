"""What a calibration's measurements cover, and where a question lies outside them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

Timed = Literal["step", "first token"]
_SIZES = ("count", "nodes", "stages", "batch", "length")


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """A model's shape on a device and engine, with its largest sizes. `length` is a step's context, or a prompt."""

    timed: Timed
    model: str
    device: str
    engine: str
    count: int
    nodes: int
    stages: int = 1
    batch: int
    length: int


def merged(cases: Iterable[Coverage]) -> tuple[Coverage, ...]:
    """Merges the cases that differ only in size."""
    alike: dict[Coverage, list[Coverage]] = {}
    for each in cases:
        alike.setdefault(replace(each, **dict.fromkeys(_SIZES, 0)), []).append(each)
    return tuple(replace(kind, **_largest(own)) for kind, own in alike.items())


def outside(measured: Sequence[Coverage], asked: Coverage) -> Iterator[str]:
    """Each way in which `asked` goes past the measurements of its model, or of all models if it has none."""
    if not (alike := [each for each in measured if each.timed == asked.timed]):
        yield "none was measured"
        return
    if own := [each for each in alike if each.model == asked.model]:
        alike = own
    else:
        yield "no model of this shape was measured"
    if all(each.device != asked.device for each in alike):
        yield f"it was measured only on {', '.join(sorted({each.device for each in alike}))}"
    length = "a context of {}" if asked.timed == "step" else "a prompt of {}"
    words = {"count": "{} devices", "nodes": "{} nodes", "stages": "a pipeline of {} stages"}
    words |= {"batch": "a batch of {}", "length": length}
    for name, most in _largest(alike).items():
        if (size := getattr(asked, name)) > most:
            yield f"{words[name].format(f'{size:,}')}, where the most measured is {most:,}"


def _largest(cases: Sequence[Coverage]) -> dict[str, int]:
    return {name: max(getattr(each, name) for each in cases) for name in _SIZES}
