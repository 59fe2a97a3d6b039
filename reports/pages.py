"""Fills the templates of web pages. All that is put into one is escaped."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from ..inputs.messages import show
from . import wording
from .figures import area, fine_figure
from .serial import RESULT_FORMAT_VERSION


def _as_image(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "area": area,
        "as_image": _as_image,
        "whole": "{:,.0f}".format,
        "figure": fine_figure,
        "show": show,
    }
    return environment.get_template(template).render(wording=wording, version=RESULT_FORMAT_VERSION, **values)
