"""Self-checking benches and handshake assertions in SystemVerilog, which need no Python."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...hw.axi import data_offsets, top_streams
from ...hw.core.chip import START_COMMAND, ChipParams
from ...hw.core.registers import OFFSETS, Control, Status
from ...hw.params import UnitParams
from ...hw.rtl import RtlModule
from ...hw.streams import Stream
from ..case import Beat, Case

# A unit's bench takes no further case once its vectors have this many digits.
ENOUGH_DIGITS = 1 << 22
QUIET_CYCLES = 40


class _Slice(NamedTuple):
    """A port's bits in a beat, whose first field is lowest."""

    port: str
    low: int
    width: int


class _Handshake(NamedTuple):
    name: str
    is_input: bool
    valid: str
    ready: str
    payload: list[_Slice]
    width: int

    @classmethod
    def of(cls, stream: Stream, name: str) -> "_Handshake":
        ports, payload, width = stream.port_names, [], 0
        for field in stream.fields:
            payload.append(_Slice(ports[field.name], width, field.width))
            width += field.width
        return cls(name, stream.direction == "in", ports["valid"], ports["ready"], payload, width)


class ChipRun(NamedTuple):
    """Memory before and after a run, and the answer. A chip that asks for nothing for `patience` cycles has hung."""

    image: bytes
    expected: bytes
    answer: int
    patience: int


def assertions(design: UnitParams, top: RtlModule, mark: str) -> dict[str, str]:
    streams = [_Handshake.of(stream, stream.name) for stream in top_streams(design)]
    return {f"{top.name}_assertions.sv": _render("assertions", top, mark, streams=streams)}


def unit_bench(design: UnitParams, top: RtlModule, cases: Iterable[Case], mark: str) -> dict[str, str]:
    """The bench, and a file of beats for each stream."""
    pairs = list(zip(design.streams, top_streams(design), strict=True))
    streams, kept = [_Handshake.of(outer, inner.name) for inner, outer in pairs], list[Case]()
    lines = {each.name: [f"// {mark}. A beat to a line: {_concatenation(each.payload)}"] for each in streams}
    for case in cases:
        kept.append(case)
        for (inner, _), handshake in zip(pairs, streams, strict=True):
            beats = (f"{_word(inner, handshake, beat):x}" for beat in case.beats.get(inner.name, ()))
            lines[inner.name] += [f"// {case.name}", *beats]
        if sum(len(line) for each in lines.values() for line in each) > ENOUGH_DIGITS:
            break
    counts = {each.name: sum(len(case.beats.get(each.name, ())) for case in kept) for each in streams}
    vectors = {f"{top.name}_bench.{name}.mem": "\n".join(each) + "\n" for name, each in lines.items() if counts[name]}
    return {f"{top.name}_bench.sv": _render("unit", top, mark, streams=streams, cases=kept, counts=counts), **vectors}


def chip_bench(design: ChipParams, top: RtlModule, run: ChipRun, mark: str) -> dict[str, str]:
    """The bench, the memory that the chip starts from, and the words that the run must change."""
    before, after = (_words(each, design.port_bytes) for each in (run.image, run.expected))
    changes = (f"@{at:x} {new}" for at, (old, new) in enumerate(zip(before, after, strict=True)) if old != new)
    host = {"start_command": START_COMMAND, "offsets": OFFSETS, "control": Control, "status": Status}
    bench = _render(f"{design.bus}_chip", top, mark, design=design, words=len(before), run=run, **host)
    return {
        f"{top.name}_bench.sv": bench,
        f"{top.name}_bench.image.mem": "\n".join([f"// {mark}. The memory at the start.", *before, ""]),
        f"{top.name}_bench.results.mem": "\n".join([f"// {mark}. The words that the run changes.", *changes, ""]),
    }


def _words(memory: bytes, size: int) -> list[str]:
    return [memory[at : at + size].ljust(size, b"\0")[::-1].hex() for at in range(0, len(memory), size)]


def _word(inner: Stream, outer: _Handshake, beat: Beat) -> int:
    lows = [each.low for each in outer.payload]
    if inner.bus == "axi":
        lows = [data_offsets(inner).get(field.name, lows[-1]) for field in inner.fields]
    return sum(int(beat[field.name], 16) << low for field, low in zip(inner.fields, lows, strict=True))


def _concatenation(payload: Sequence[_Slice], separator: str = ", ") -> str:
    return f"{{{separator.join(each.port for each in reversed(payload))}}}"


def _render(template: str, top: RtlModule, mark: str, **values: Any) -> str:
    reset, active = ("rst_n", 0) if any(port.name == "rst_n" for port in top.ports) else ("rst", 1)
    shared = {"top": top, "mark": mark, "reset": reset, "active": active, "quiet_cycles": QUIET_CYCLES}
    return _templates().get_template(f"{template}.sv.j2").render(**shared, **values)


@cache
def _templates() -> Environment:
    layout: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), undefined=StrictUndefined, **layout)
    templates.filters["concatenation"] = _concatenation
    templates.filters["bits"] = lambda width: f"[{width - 1}:0] " * (width > 1)
    return templates
