"""Writes tables into the docs, between `<!-- NAME -->` and `<!-- end -->`."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from kpugen.flows.generation.datasheet import markdown_table, parameter_table, port_table, preset_table, register_table
from kpugen.hw import AttnResParams, KdaParams, MacParams
from kpugen.hw.core.latencies import latencies_at
from kpugen.hw.designs import CHIPS, UNITS

ROOT = Path(__file__).parents[1]
# A row gives each cell under its heading.
Row = dict[str, object]


def progress(step: str) -> None:
    print(step, file=sys.stderr)


def test_data() -> Path:
    folder = Path(os.environ.get("KPUGEN_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "nano").is_dir():
        sys.exit(f"nano-kpu's cases are not in {folder}; set KPUGEN_TEST_DATA, as docs/verification.md says")
    return folder


def verdict(passed: bool) -> str:
    return "yes" if passed else "NO"


def table(rows: Sequence[Mapping[str, object]], without: Sequence[str] = ()) -> str:
    """The first row gives the headings."""
    headings = [heading for heading in rows[0] if heading not in without]
    return markdown_table(headings, ([row[heading] for heading in headings] for row in rows))


def publish(name: str, text: str, page: str = "docs/results.md") -> None:
    file = ROOT / page
    pattern = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
    updated, found = re.subn(pattern, lambda match: f"{match[1]}{text}\n{match[2]}", file.read_text(), flags=re.S)
    if found != 1:
        sys.exit(f"{page} needs one `<!-- {name} -->` marker")
    file.write_text(updated)
    print(f"\n{page}:\n{text}")


def _chip_latencies(depths: range) -> str:
    tables = [latencies_at(each) for each in depths]
    rows = [
        ("from a vector row to one that takes its multiply-add", *(each.vector_forward for each in tables)),
        ("to one that takes its function or reduction, or to its write", *(each.vector_write for each in tables)),
        (
            "from the array's last word to its write",
            *(n + each.matrix_write for n, each in zip(depths, tables, strict=True)),
        ),
    ]
    return markdown_table(("cycles at `pipeline`", *map(str, depths)), rows)


def design_tables() -> bool:
    from .waveforms import waveform  # the other parts should not wait for Amaranth

    for name, design in UNITS.items():
        publish("parameters", parameter_table(design, "default"), f"docs/{name}.md")
        publish("ports", port_table(design), f"docs/{name}.md")
        publish("waveform", waveform(name), f"docs/{name}.md")
    depths = range(3, 13)
    latencies = [
        (f"`{kind.kind}`", *(kind(pipeline=n).latency for n in depths))
        for kind in (MacParams, KdaParams, AttnResParams)
    ]
    publish("latencies", markdown_table(("latency at `pipeline`", *map(str, depths)), latencies), "docs/pipelines.md")
    publish("chip-latencies", _chip_latencies(range(1, 9)), "docs/pipelines.md")
    publish("parameters", preset_table(CHIPS), "docs/chip.md")
    publish("ports", port_table(CHIPS["nano"]), "docs/chip.md")
    publish("registers", register_table(), "docs/integration.md")
    publish("stream-ports", port_table(UNITS["attnres"].replace(bus="axi")), "docs/using-a-unit.md")
    return True
