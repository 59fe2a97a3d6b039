"""Writes steps for a streaming chip, on which all that outlasts a position lies in memory."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..hw.core.isa import UNIT_RESULTS, Grows, Source, Start, Target
from ..hw.units.attnres import AttnResParams
from ..hw.units.kda import KdaParams
from ..networks.context import Mode
from .builder import Builder, Value
from .layout import Layout
from .steps import Buffer, MemoryName, Step, Vectors

_REGIONS: dict[MemoryName, MemoryName] = {"state": "history", "cache": "past", "log": "log"}


class StreamingBuilder(Builder):
    """Steps keep the order in which they are written, which is also the order of their data from memory.

    `rows_in` counts the rows of each region of memory; the past and the log have that many for each position.
    """

    def __init__(
        self, layout: Layout, kda: KdaParams | None, attnres: AttnResParams | None, mode: Mode, most_heads: int
    ) -> None:
        super().__init__(layout, kda, attnres)
        self.mode, self.most_heads, self.rows_in = mode, most_heads, Counter[str]()
        self.positions = layout.params.cache_window
        self.windows: list[range] = []

    def buffer(self, name: str, length: int, repeats: int = 1, memory: MemoryName = "scratch") -> Vectors:
        if memory == "scratch":
            return super().buffer(name, length, repeats)
        region, rows = _REGIONS[memory], self.rows(length)
        buffer = Buffer(name, region, rows * repeats, address=self.rows_in[region])
        self.rows_in[region] += buffer.words
        return Vectors(Source.PARAMETER, length, repeats, buffer, stride=rows * (repeats > 1))

    def logged(self, name: str, length: int, repeats: int, make: Callable[[], Vectors]) -> Vectors:
        """A draft's value is copied to memory and back. Any other is copied twice too, so that the bits agree."""
        entry = self.buffer(name, length, repeats, "log")
        if self.mode == "replay":
            return self.compute(name, entry)
        value = make()
        if self.mode == "draft":
            self.compute(f"{name}.log", value, into=entry)
        return self.compute(name, self.compute(name, value))

    @contextmanager
    def each_window(self, *entries: Vectors) -> Iterator[list[Vectors]]:
        """The steps within are run for each window of the past. Gives the cache's copy of each entry in the window."""
        first, copies = len(self.steps), []
        for entry in entries:
            assert entry.buffer
            name, window = entry.buffer.name, replace(entry, repeats=self.positions, grows=Grows.REPEATS)
            copies.append(self.compute(name, window, into=super().buffer(name, entry.length, memory="cache")))
        yield copies
        self.steps[-1].instruction = replace(self.steps[-1].instruction, ends_position=True)
        self.windows.append(range(first, len(self.steps)))

    def send(
        self,
        name: str,
        target: Target,
        a: Vectors,
        b: Value = 1.0,
        c: Value = 0.0,
        *,
        into: Vectors | None = None,
        **options: Any,
    ) -> Step:
        """A step takes one stream from memory at most: a second could wait behind the first for ever."""
        has_stream, others = a.source in (Source.PARAMETER, *UNIT_RESULTS), []
        for operand in (b, c):
            if isinstance(operand, Vectors) and operand.source == Source.PARAMETER:
                others.append(self.compute(name, operand) if has_stream else operand)
                has_stream = True
            else:
                others.append(operand)
        # A sequence starts from zeros in memory, and each row waits for its own copy.
        options.pop("waits", None)
        if options.get("start") == Start.FIRST_POSITION:
            del options["start"]
        return super().send(name, target, a, *others, into=into, **options)

    def _order(self, step: Step, a: Vectors) -> None:
        """Steps keep their order, so they need no hazards."""
