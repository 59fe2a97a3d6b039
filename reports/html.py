"""The demo's result as one self-contained web page."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..flows import DemoResult
from ..flows.checks import make_folder
from ..toolchain.cache import cached, digest, file_digest, source_digest
from ..toolchain.files import write_files
from .serial import to_json

_TEMPLATE = Path(__file__).with_name("templates") / "demo.html"


def write_html(result: DemoResult, file: str | os.PathLike[str]) -> Path:
    """Writes the page, plots included, and returns its absolute path."""
    # The page does not say how much of its sweep was reused.
    shown = replace(result, sweep=replace(result.sweep, computed=0, reused=0))
    key = digest(to_json(shown), source_digest("hw", "reports"), file_digest(_TEMPLATE))
    folder, name = make_folder(Path(file).parent), Path(file).name
    write_files(folder, {name: cached("page", key, str, partial(_render, result))})
    return folder / name


def _render(result: DemoResult) -> str:
    # These take a second to import, which no other command should wait for.
    from . import pages, plots, sweeps
    from .sweep_plot import pareto_images

    return pages.render(_TEMPLATE.name, result=result, plots=plots, sweeps=sweeps, front=pareto_images(result.sweep)[1])
