"""Writes tables into the docs, between `<!-- NAME -->` and `<!-- end -->`."""

import re
import sys
from pathlib import Path

from kpugen.flows.datasheet import parameter_table, port_table
from kpugen.hw.designs import UNITS

ROOT = Path(__file__).parents[1]


def progress(step: str) -> None:
    print(step, file=sys.stderr)


def publish(name: str, text: str, page: str = "docs/results.md") -> None:
    file = ROOT / page
    pattern = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
    updated, found = re.subn(pattern, lambda match: f"{match[1]}{text}\n{match[2]}", file.read_text(), flags=re.S)
    if found != 1:
        sys.exit(f"{page} needs one `<!-- {name} -->` marker")
    file.write_text(updated)
    print(f"\n{page}:\n{text}")


def unit_tables() -> bool:
    for name, design in UNITS.items():
        publish("parameters", parameter_table(design, "default"), f"docs/{name}.md")
        publish("ports", port_table(design), f"docs/{name}.md")
    return True
