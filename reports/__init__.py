"""Results as terminal tables, JSON and HTML."""

from .html import write_html
from .serial import to_json
from .terminal import print_result

__all__ = ["print_result", "to_json", "write_html"]
