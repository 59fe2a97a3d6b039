"""Results as terminal tables, JSON, plots and HTML."""

from typing import TYPE_CHECKING

from ..toolchain.exports import on_first_use

if TYPE_CHECKING:
    from .html import write_html
    from .plan_files import write_plan
    from .serial import to_json
    from .sweep_files import write_sweep
    from .system_plots import write_plots
    from .terminal import print_result

__getattr__, __dir__ = on_first_use(
    __name__,
    {
        "html": ("write_html",),
        "plan_files": ("write_plan",),
        "serial": ("to_json",),
        "sweep_files": ("write_sweep",),
        "system_plots": ("write_plots",),
        "terminal": ("print_result",),
    },
)

__all__ = ["print_result", "to_json", "write_html", "write_plan", "write_plots", "write_sweep"]
