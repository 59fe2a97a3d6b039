"""Line, toggle and functional coverage of a bench's run.

Verilator's own line coverage has no points in continuous assignments, which nearly all of the Verilog is.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np

from ..hw.formats.blocks import Flags
from ..hw.rtl import Rtl, RtlModule
from .probes import CLOCK, Probe, bits_of, in_top, read_flags, signals_of, with_flags, with_statements, words_of
from .statements import Statement, statements_of

_RECORD = "coverage.txt"
_LONGEST_QUOTE = 100


@dataclass(frozen=True)
class Share:
    hit: int
    total: int
    percent: float

    @classmethod
    def of(cls, hit: int, total: int) -> "Share":
        """Rounded down, so that 100 means all."""
        return cls(hit, total, 10_000 * hit // total / 100 if total else 100.0)


@dataclass(frozen=True)
class MissedLine:
    """`line` is the same in the files that `generate` writes."""

    module: str
    line: int
    text: str
    reason: str


@dataclass(frozen=True)
class MissedToggles:
    """The `bits` of a signal that did not both rise and fall."""

    module: str
    signal: str
    bits: tuple[int, ...]


@dataclass(frozen=True)
class ModuleCoverage:
    name: str
    line: Share
    toggle: Share


@dataclass(frozen=True)
class Coverage:
    """A module's instances count as one. `bins` has how often each kind of traffic happened.

    A chip has `parts`, each of which adds up the modules of one engine, the control, the scratchpad or the port.
    """

    line: Share
    toggle: Share
    functional: Share
    modules: tuple[ModuleCoverage, ...]
    bins: dict[str, int]
    missed_lines: tuple[MissedLine, ...]
    missed_toggles: tuple[MissedToggles, ...]
    missed_bins: tuple[str, ...]
    parts: tuple[ModuleCoverage, ...] = ()


class _Points:
    """What is watched in one module: whether each bit of `values` rose and fell, and each of `arms` was taken."""

    def __init__(self, module: RtlModule, statements: Sequence[Statement]) -> None:
        self.module, self.statements = module, statements
        self.signals = [Probe(*each) for each in signals_of(module).items()]
        self.values = list(dict.fromkeys([*self.signals, *(each.target for each in statements)]))
        self.arms = [Probe(f"({' && '.join(arm)})", 1) for each in statements for arm in each.arms]

    def verilog(self, clock: str, counting: str) -> Iterator[str]:
        kept, updates = {"rose": [], "fell": [], "taken": []}, []
        for index, word in enumerate(words_of(self.values)):
            now, last, rose, fell = (f"probe${name}{index}" for name in ("now", "last", "rose", "fell"))
            yield f"bit [{word.width - 1}:0] {now}, {last}, {rose}, {fell};"
            counts = f"if ({counting}) begin {rose} |= {now} & ~{last}; {fell} |= {last} & ~{now}; end"
            updates.append(f"{now} = {word.text}; {counts} {last} = {now};")
            kept["rose"].append(rose)
            kept["fell"].append(fell)
        for index, word in enumerate(words_of(self.arms)):
            yield f"bit [{word.width - 1}:0] probe$taken{index};"
            updates.append(f"if ({counting}) probe$taken{index} |= {word.text};")
            kept["taken"].append(f"probe$taken{index}")
        yield from (f"always @(posedge {clock}) begin", *updates, "end")
        yield from ("integer probe$record;", "final begin", f'probe$record = $fopen("{_RECORD}", "a");')
        for kind, names in kept.items():
            yield f'$fwrite(probe$record, "{self.module.name}.{kind}");'
            yield from (f'$fwrite(probe$record, " %h", {name});' for name in names)
            yield '$fwrite(probe$record, "\\n");'
        yield from ("$fclose(probe$record);", "end")

    def misses(self, record: Mapping[str, list[bytes]]) -> tuple[list[MissedLine], list[MissedToggles]]:
        name, lines = self.module.name, self.module.verilog.splitlines()

        def ever(kind: str, probes: Sequence[Probe]) -> Flags:
            return bits_of(record[f"{name}.{kind}"], probes).sum(axis=0) > 0 if probes else np.zeros(0, bool)

        rose, fell, taken = ever("rose", self.values), ever("fell", self.values), iter(ever("taken", self.arms))
        starts = accumulate((probe.width for probe in self.values), initial=0)
        places = {probe: slice(start, start + probe.width) for probe, start in zip(self.values, starts, strict=False)}
        changed, toggled, missed = rose | fell, rose & fell, []
        for each in self.statements:
            untaken = [arm for arm in each.arms if not next(taken)]
            if untaken or not changed[places[each.target]].any():
                reason = f"never {_quoted(' && '.join(untaken[0]))}" if untaken else "its value never changed"
                missed.append(MissedLine(name, each.line, _quoted(lines[each.line - 1]), reason))
        still = ((probe.text, np.flatnonzero(~toggled[places[probe]]).tolist()) for probe in self.signals)
        return missed, [MissedToggles(name, signal, tuple(bits)) for signal, bits in still if bits]


def _quoted(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 3]}..."


class CoverageProbes:
    """Run `rtl` in a folder, and then `read` that. Macros' models are left out.

    `events` are further bins, each of which counts the cycles in which an expression of the top module holds. `parts`
    has the modules that belong together.
    """

    def __init__(
        self, rtl: Rtl, events: Mapping[str, str] | None = None, parts: Mapping[str, Collection[str]] | None = None
    ) -> None:
        self._parts = parts or {}
        modules = {module.name: module for module in rtl.modules}
        logic = (module for module in rtl.modules if not module.macro_bits)
        self._points = {module.name: _Points(module, statements_of(module, modules)) for module in logic}
        ports = [port.name for port in rtl.top.ports]
        self._events = dict(events or {})
        for stem in (name.removesuffix("valid") for name in ports if name.endswith("valid")):
            if f"{stem}ready" in ports:
                stream = re.sub(r"_t?$", "", stem)
                self._events[f"{stream}: a beat moves"] = f"{stem}valid & {stem}ready"
                self._events[f"{stream}: back-pressure"] = f"{stem}valid & ~{stem}ready"
        # Nothing counts until the reset has acted, and there is a value from after it to compare with.
        edges = ["bit [1:0] probe$edges;", f"always @(posedge {CLOCK}) probe$edges <= {{probe$edges[0], 1'b1}};"]

        def statements(module: RtlModule) -> list[str]:
            points = self._points.get(module.name)
            watching = points.verilog(in_top(rtl, CLOCK), in_top(rtl, "probe$edges[1]")) if points else ()
            return [*edges * (module is rtl.top), *watching]

        self.rtl = with_flags(with_statements(rtl, statements), self._events)

    def read(self, folder: Path, traffic: Mapping[str, int]) -> Coverage:
        """`traffic` has the bins that were counted from the beats."""
        record: dict[str, list[bytes]] = defaultdict(list)
        for line in (folder / _RECORD).read_bytes().splitlines():
            key, _, words = line.partition(b" ")
            record[key.decode()].append(words)
        flags = read_flags(folder, self._events)
        bins = {**traffic, **{name: int(cycles[1:].sum()) for name, cycles in flags.items()}}
        modules, missed_lines, missed_toggles = [], [], []
        for name, points in self._points.items():
            lines, toggles = points.misses(record)
            statements, bits = len(points.statements), sum(probe.width for probe in points.signals)
            toggle = Share.of(bits - sum(len(each.bits) for each in toggles), bits)
            modules.append(ModuleCoverage(name, Share.of(statements - len(lines), statements), toggle))
            missed_lines += lines
            missed_toggles += toggles
        missed_bins = tuple(name for name, count in bins.items() if not count)
        return Coverage(
            line=_together([module.line for module in modules]),
            toggle=_together([module.toggle for module in modules]),
            functional=Share.of(len(bins) - len(missed_bins), len(bins)),
            modules=tuple(modules),
            bins=bins,
            missed_lines=tuple(missed_lines),
            missed_toggles=tuple(missed_toggles),
            missed_bins=missed_bins,
            parts=tuple(_part(name, modules, own) for name, own in self._parts.items()),
        )


def _part(name: str, modules: Sequence[ModuleCoverage], own: Collection[str]) -> ModuleCoverage:
    chosen = [module for module in modules if module.name in own]
    return ModuleCoverage(name, _together([each.line for each in chosen]), _together([each.toggle for each in chosen]))


def _together(shares: Sequence[Share]) -> Share:
    return Share.of(sum(each.hit for each in shares), sum(each.total for each in shares))
