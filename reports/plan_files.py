"""A plan's plot, and the files of the cores that won."""

import os
from pathlib import Path
from textwrap import fill

import matplotlib

from ..flows.checks import make_folder, output_file
from ..flows.output_folders import MARK, check_replaceable
from ..flows.systems.planning import PlanResult
from ..hw.designs import design_toml
from ..toolchain.files import write_files
from .drawing import BLUE, GREEN, GREY, ORANGE, new_plot, saved
from .figures import figure
from .plans import service

_HEADING = f"# {MARK} for a plan. To make changes, edit a copy.\n"
_COLOURS = {"prefill devices": ORANGE, "decode devices": BLUE, "shared devices": GREEN, "energy": GREY}


def write_plan(result: PlanResult, folder: str | os.PathLike[str]) -> list[Path]:
    """`plan.png` and `plan.svg`; for each die with a fleet, a design for `generate` and a device for `estimate`."""
    files: dict[str, str | bytes] = {}
    dies = [each for each in result.fleets if each.design]
    for number, fleet in enumerate(dies, 1):
        suffix = f"-{number}" if len(dies) > 1 else ""
        if fleet.count and fleet.design:
            files[f"core{suffix}.toml"] = _HEADING + design_toml(fleet.design)
        if fleet.count and fleet.device_toml:
            files[f"die{suffix}.toml"] = _HEADING + fleet.device_toml
    files |= _plots(result)
    made = make_folder(Path(folder))
    paths = [output_file(made / name, *result.inputs) for name in files]
    check_replaceable(made, (name for name in files if name.endswith(".toml")))
    write_files(made, files)
    return paths


def _plots(result: PlanResult) -> dict[str, bytes]:
    """A labelled bar for each device. Names are shown as they are, dollar signs included."""
    with matplotlib.rc_context({"text.parse_math": False}):
        plot, axes = new_plot(2.2 + 0.65 * len(result.fleets))
        for row, fleet in enumerate(result.fleets):
            start = 0.0
            for name, dollars in fleet.cost_parts.items():
                axes.barh(row, dollars, 0.6, start, color=_COLOURS[name], label=name)
                start += dollars
            if fleet.count:
                axes.plot(list(fleet.cost_range.values()), [row] * 2, "|-", color="black", label="range of the prices")
            text = f"${figure(start)}, on {fleet.count:,}" if fleet.count else fill(f"none: {fleet.limit}", 70)
            place = fleet.cost_range.get("worst", 0), row
            axes.annotate(text, place, xytext=(6, 0), textcoords="offset points", va="center", size=9)
        axes.set_yticks(range(len(result.fleets)), [fill(each.device, 22) for each in result.fleets])
        widest = max(each.cost_range.get("worst", 0) for each in result.fleets) or 1
        axes.set(xlim=(0, 1.3 * widest), ylim=(len(result.fleets) - 0.5, -0.5))
        axes.set_xlabel("$ per million output tokens, prefill included; modelled")
        axes.set_title(fill(f"{Path(result.model).name} for {service(result)}", 70), size=11)
        if keys := dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True)):
            plot.legend(keys.values(), keys, loc="outside lower center", ncols=5, frameon=False, fontsize=9)
        return {f"plan.{kind}": saved(plot, kind) for kind in ("png", "svg")}
