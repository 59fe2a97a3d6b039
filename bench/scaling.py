"""The scale from 45 nm to 7 nm, against our own units on Nangate45 and on ASAP7."""

from kpugen.flows import synthesize
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw import load_design
from kpugen.hw.technology.scaling import NODES

from .libraries import ARRAY, DESIGNS
from .pages import progress, publish, test_data


def run() -> bool:
    rows, scales, speeds = [], [], []
    for words in (*DESIGNS, f"{ARRAY} pipeline=7"):
        old, new = (
            synthesize(load_design(*words.split()), liberty=liberty, timer="opensta", progress=progress)
            for liberty in (None, test_data() / "liberty" / "asap7")
        )
        scales.append(new.area_um2.logic / old.area_um2.logic)
        speeds.append(old.critical_path_ns / new.critical_path_ns)
        rows.append((f"`{words}`", f"{scales[-1]:.3f}", f"{speeds[-1]:.2f}"))
    publish("asap7", markdown_table(("unit", "area", "clock"), rows), "docs/dies.md")
    logic, speed = NODES[7].logic_scale, NODES[7].speed_scale
    return (
        logic.best <= min(scales) <= max(scales) <= logic.worst
        and speed.worst <= min(speeds) <= max(speeds) <= speed.best
    )
