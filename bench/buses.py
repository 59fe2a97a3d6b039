"""Chips on AXI beside the same chips on nano-kpu's ports."""

from pathlib import Path

from kpugen.flows import run, synthesize, verify
from kpugen.flows.chip_cases import run_of
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.generation import chip_rtl
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw import ChipParams, load_design
from kpugen.sim.chip.cases import ChipCase
from kpugen.sim.chip.runner import run_chip_cases

from .chips import CASES, COSINE_LIMIT
from .pages import progress, publish, test_data

MOST_EXTRA_CYCLES = 0.10


def run_all() -> bool:
    rows, passed, nano = [], True, load_design("nano")
    images = {case: test_data() / "nano" / case / "image.bin" for case in CASES}
    jobs = [("nano", case, {"image": image}) for case, image in images.items()]
    jobs += [("nano-lite", "long", {"image": images["long"]})]
    jobs += [("k3-mini program=memory", "8 seeded tokens", {"tokens": range(8)})]
    for words, case, given in jobs:
        design = load_design(*words.split())
        native, axi = (run(design.replace(bus=bus), **given, progress=progress) for bus in ("native", "axi"))
        extra = axi.cycles / native.cycles - 1
        paused = _between_models(nano.replace(bus="axi"), given["image"]) if design == nano else None
        passed &= axi.passed and axi.worst_cosine_gap <= COSINE_LIMIT and extra <= MOST_EXTRA_CYCLES
        passed &= paused is not False
        verdicts = ({True: "yes", False: "NO", None: "not run"}[each] for each in (axi.passed, paused))
        rows.append((f"`{words}`", case, f"{native.cycles:,}", f"{axi.cycles:,}", f"{extra:+.1%}", *verdicts))

    cases = verify(nano.replace(bus="axi"), progress=progress)
    native, axi = (synthesize(nano.replace(bus=bus), recipe="baseline", progress=progress) for bus in ("native", "axi"))
    header = ("chip", "case", "cycles", "cycles on AXI", "change", "RTL equals model", "also with random pauses")
    good, added = sum(case.passed for case in cases.cases), axi.area_um2.total - native.area_um2.total
    summary = (
        f"`nano bus=axi` passes {good} of `verify`'s {cases.tests} cases, with a read error, a write error and an "
        f"abort among them. AXI adds {added:,.0f} µm² to it, and its path is {axi.critical_path_ns:.2f} ns."
    )
    publish("axi", f"{markdown_table(header, rows)}\n\n{summary}")
    return passed and cases.passed


def _between_models(design: ChipParams, image: Path) -> bool:
    target = Target(design)
    case = ChipCase("image", (run_of(target, target.load(image, (), 0, 0)),))
    (result,) = run_chip_cases(chip_rtl(target.compiled), design, [case], progress=progress)
    progress(str(result))
    return result.passed
