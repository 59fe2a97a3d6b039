"""Adds statements to a design's Verilog that record its signals at each rising clock edge, under Verilator."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..hw.formats.blocks import Flags, ceil_div
from ..hw.rtl import Rtl, RtlModule

CLOCK = "clk"
# Well within the widest value that Verilator prints, and few enough pieces to join quickly.
WORD_BITS = 1024
_WAIVERS = "".join(f"/* verilator lint_off {each} */\n" for each in ("BLKSEQ", "PROCASSINIT", "WIDTHEXPAND"))
_UNTRACED, _TRACED = "/* verilator tracing_off */\n", "/* verilator tracing_on */\n"
_WANTED, _SAMPLES = "wanted.bin", "samples.txt"


class Probe(NamedTuple):
    """A signal's name, or an expression of at most `WORD_BITS`."""

    text: str
    width: int


def signals_of(module: RtlModule) -> dict[str, int]:
    """The width of each port, register and wire but the clock."""
    found = re.findall(r"^  (?:input |output )?(?:wire|reg) (?:\[(\d+):0\] )?(\w+)", module.verilog, re.M)
    return {name: int(top or 0) + 1 for top, name in found if name != CLOCK}


def in_top(rtl: Rtl, name: str) -> str:
    """A signal of the top module, as any module can name it. Many have no clock of their own."""
    return f"$root.{rtl.top.name}.{name}"


def with_statements(rtl: Rtl, statements: Callable[[RtlModule], Sequence[str]]) -> Rtl:
    def extended(module: RtlModule) -> RtlModule:
        body, end, rest = module.verilog.rpartition("endmodule")
        added = "".join(f"  {line}\n" for line in statements(module))
        return replace(module, verilog=body + _WAIVERS + _UNTRACED + added + _TRACED + end + rest) if added else module

    return Rtl(tuple(map(extended, rtl.modules)))


def words_of(probes: Sequence[Probe]) -> list[Probe]:
    """The probes' bits in order, lowest first, as expressions of at most `WORD_BITS`."""
    words: list[list[Probe]] = []
    room = 0
    for piece in _pieces(probes):
        if piece.width > room:
            words.append([])
            room = WORD_BITS
        words[-1].insert(0, piece)
        room -= piece.width
    return [Probe(f"{{{', '.join(each.text for each in word)}}}", sum(each.width for each in word)) for word in words]


def _pieces(probes: Sequence[Probe]) -> Iterator[Probe]:
    for probe in probes:
        for low in range(0, probe.width, WORD_BITS):
            width = min(WORD_BITS, probe.width - low)
            yield probe if width == probe.width else Probe(f"{probe.text}[{low + width - 1}:{low}]", width)


def with_flags(rtl: Rtl, flags: Mapping[str, str], record: str = "flags") -> Rtl:
    """Records one-bit expressions of the top module in every cycle. Each `record` has a file of its own."""
    statements = [
        f'integer probe${record} = $fopen("{record}.txt", "w");',
        f'always @(posedge {CLOCK}) $fwrite(probe${record}, "%b", {{{", ".join(flags.values())}}});',
        f"final $fclose(probe${record});",
    ]
    return with_statements(rtl, lambda module: statements if module is rtl.top else [])


def read_flags(folder: Path, flags: Mapping[str, str], record: str = "flags") -> dict[str, Flags]:
    marks = np.fromfile(folder / f"{record}.txt", np.uint8).reshape(-1, len(flags))
    return {name: np.equal(marks[:, at], ord("1")) for at, name in enumerate(flags)}


def with_sampling(rtl: Rtl, probes: Mapping[str, Sequence[Probe]]) -> Rtl:
    """Records each module's probes, in all its instances, in the cycles that are given to `ask_for_samples`."""
    file, wanted = in_top(rtl, "probe$samples"), in_top(rtl, "probe$wanted")

    def statements(module: RtlModule) -> list[str]:
        lines = [
            f"always @(posedge {in_top(rtl, CLOCK)}) if ({wanted}) begin",
            f'  $fwrite({file}, "%m");',
            *(f'  $fwrite({file}, " %h", {word.text});' for word in words_of(probes[module.name])),
            f'  $fwrite({file}, "\\n");',
            "end",
        ]
        of_the_top = [
            f'integer probe$samples = $fopen("{_SAMPLES}", "w");',
            f'integer probe$cycles = $fopen("{_WANTED}", "rb");',
            "reg probe$wanted = 1'b0;",
            f"always @(posedge {CLOCK}) probe$wanted <= $fgetc(probe$cycles) == 1;",
            "final $fclose(probe$samples);",
        ]
        return of_the_top + lines if module is rtl.top else lines

    return with_statements(rtl, statements)


def ask_for_samples(folder: Path, cycles: np.ndarray) -> None:
    """Cycles count the clock's edges from 0, as flags do. Cycle 0 cannot be sampled."""
    wanted = np.zeros(cycles.max() + 1, np.uint8)
    wanted[cycles] = 1
    wanted[1:].tofile(folder / _WANTED)


def read_samples(folder: Path, top: str) -> dict[tuple[str, ...], list[bytes]]:
    """By the names of the instances from the top down, a text for each sampled cycle."""
    texts: dict[bytes, list[bytes]] = defaultdict(list)
    with (folder / _SAMPLES).open("rb") as file:
        for line in file:
            path, _, words = line.rstrip().partition(b" ")
            texts[path].append(words)
    paths = (path.decode().split(".") for path in texts)
    return {tuple(path[path.index(top) + 1 :]): each for path, each in zip(paths, texts.values(), strict=True)}


def bits_of(texts: Sequence[bytes], probes: Sequence[Probe]) -> np.ndarray:
    """A row for each text of hexadecimal words, and a column for each bit of the probes."""
    widths, rows = [word.width for word in words_of(probes)], []
    for text in texts:
        value = 0
        for word, width in zip(reversed(text.split()), reversed(widths), strict=True):
            value = value << width | int(word, 16)
        rows.append(value.to_bytes(ceil_div(sum(widths), 8), "little"))
    packed = np.frombuffer(b"".join(rows), np.uint8).reshape(len(texts), -1)
    return np.unpackbits(packed, axis=1, count=sum(widths), bitorder="little")
