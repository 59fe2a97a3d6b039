"""The demo's result as one self-contained web page."""

import base64
import os
from functools import partial
from pathlib import Path

from ..flows import DemoResult
from ..flows.checks import make_folder
from ..toolchain.cache import cached, digest, file_digest, source_digest
from ..toolchain.files import write_files
from . import wording
from .serial import RESULT_FORMAT_VERSION, to_json

_TEMPLATE = Path(__file__).with_name("templates") / "demo.html"


def write_html(result: DemoResult, file: str | os.PathLike[str]) -> Path:
    """Writes the page, plots included, and returns its absolute path."""
    key = digest(to_json(result), source_digest("hw", "reports"), file_digest(_TEMPLATE))
    folder, name = make_folder(Path(file).parent), Path(file).name
    write_files(folder, {name: cached("page", key, str, partial(_render, result))})
    return folder / name


def _render(result: DemoResult) -> str:
    # These take a second to import, which no other command should wait for.
    import jinja2

    from . import plots

    def as_image(svg: str) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"as_image": as_image, "whole": "{:,.0f}".format}
    template = environment.from_string(_TEMPLATE.read_text(encoding="utf-8"))
    return template.render(result=result, plots=plots, wording=wording, version=RESULT_FORMAT_VERSION)
