"""The command that runs the whole flow."""

from pathlib import Path
from typing import Annotated

import typer

from .. import flows, reports
from .output import AsJson, show_result
from .progress import shown_progress


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder for the Verilog and the report.")] = Path(
        "build/demo"
    ),
    as_json: AsJson = False,
) -> int:
    """Run the whole flow, and write a web page. It builds the three units, and continues a sentence on a chip."""
    with shown_progress() as progress:
        result = flows.demo(output, progress=progress)
        progress("writing the report")
        report = reports.write_html(result, result.folder / "report.html")
    show_result(result, as_json, report=report)
    if not as_json:
        print(f"Report: {report}")
    return 0 if result.passed else 1
