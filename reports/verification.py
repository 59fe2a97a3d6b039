"""A verification's result, for a terminal."""

import shlex
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from ..flows import VerifyResult
from ..inputs.messages import counted
from ..sim.coverage import Coverage, Share
from .tables import table
from .tiling import tiling_parts
from .wording import command_words

MOST_MISSES_SHOWN = 10


def verdict(passed: bool) -> Text:
    return Text("passed", "green") if passed else Text("FAILED", "bold red")


def verify_parts(result: VerifyResult) -> Iterator[RenderableType]:
    gates = result.netlist
    subject = f"{gates.cells:,} cells of {gates.library} ({gates.recipe} recipe, no delays)" if gates else "RTL"
    subject = f"The Verilog in {result.rtl}" if result.rtl else subject
    yield command_words(result.design)
    yield f"{subject} against the exact model, simulated with {result.simulator}, seed {result.seed}"
    rows = ((case.name, f"{case.cycles:,}", f"{case.beats_checked:,}", verdict(case.passed)) for case in result.cases)
    yield table(("case", "cycles", "beats checked", "result"), rows, numbers=(1, 2))
    yield from tiling_parts(result.tiling)
    if result.coverage:
        yield from _coverage_parts(result.coverage)
    for case in result.cases:
        if not case.passed:
            yield f"{case.name}: {case.failure}"
            options = f"--sim {result.simulator} --seed {result.seed} --filter {case.name} --waves"
            options += f" --rtl {shlex.quote(str(result.rtl))}" if result.rtl else ""
            if tiling := result.tiling:
                options += f" --macros {','.join(tiling.sizes)} --flip-flops-below {tiling.flip_flops_below}"
            yield f"  replay: kpugen verify {command_words(result.design)} {options}{_netlist_options(result)}"
    passed = sum(case.passed for case in result.cases)
    yield f"{passed} of {counted(result.tests, 'case')} passed in {result.cycles:,} cycles."
    if result.waves:
        yield f"Trace: {result.waves}"
    if files := result.unchecked_files:
        names = ", ".join(file.name for file in files[:MOST_MISSES_SHOWN]) + " and more" * (
            len(files) > MOST_MISSES_SHOWN
        )
        yield Text(
            f"Not checked: {names}. Verilog was generated anew from the design file, and these files differ from it.",
            "bold",
        )
        yield f"To check the folder as it is, add --rtl {shlex.quote(str(files[0].parent))}"


def _coverage_parts(coverage: Coverage) -> Iterator[RenderableType]:
    rows = ((each.name, share_text(each.line), share_text(each.toggle)) for each in coverage.parts or coverage.modules)
    yield table(("part" if coverage.parts else "module", "lines", "bits toggled"), rows, numbers=(1, 2))
    stillest = sorted(coverage.missed_toggles, key=lambda each: -len(each.bits))
    misses = {
        "Lines": [f"{each.module}.v:{each.line}: {each.reason}" for each in coverage.missed_lines],
        "Toggles": [f"{each.module}.{each.signal}: {len(each.bits):,} of its bits" for each in stillest],
        "Bins": coverage.missed_bins,
    }
    for kind, missed in misses.items():
        if missed:
            yield "\n  ".join([f"{kind} not hit:", *missed[:MOST_MISSES_SHOWN]])
        if missed[MOST_MISSES_SHOWN:]:
            yield f"  and {len(missed) - MOST_MISSES_SHOWN:,} more, which --json lists"
    line, toggle, functional = map(share_text, (coverage.line, coverage.toggle, coverage.functional))
    yield f"Coverage: line {line}, toggle {toggle}, functional {functional}"
    yield "A line counts if its value changed and each arm of its conditionals was taken."


def share_text(share: Share) -> str:
    return f"{share.percent:.2f}% of {share.total:,}"


def _netlist_options(result: VerifyResult) -> str:
    if not (gates := result.netlist):
        return ""
    library = "".join(f" --liberty {shlex.quote(str(path))}" for path in gates.liberty_paths)
    library += "".join(f" --dont-use {shlex.quote(pattern)}" for pattern in gates.dont_use)
    return f" --netlist --recipe {gates.recipe} --clock-mhz {gates.clock_mhz:g}{library}"
