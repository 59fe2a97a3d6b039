"""The demo's result as one self-contained web page."""

import base64
import os
from pathlib import Path

from ..flows import DemoResult
from ..flows.checks import make_folder
from ..toolchain.files import write_files
from . import wording
from .serial import RESULT_FORMAT_VERSION


def write_html(result: DemoResult, file: str | os.PathLike[str]) -> Path:
    """Writes the page, plots included, and returns its absolute path."""
    # These take a second to import, which no other command should wait for.
    import jinja2

    from . import plots

    def as_image(svg: str) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()

    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"as_image": as_image, "whole": "{:,.0f}".format}
    page = environment.get_template("demo.html").render(
        result=result, plots=plots, wording=wording, version=RESULT_FORMAT_VERSION
    )
    folder, name = make_folder(Path(file).parent), Path(file).name
    write_files(folder, {name: page})
    return folder / name
