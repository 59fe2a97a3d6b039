"""A verification's result, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from ..flows import VerifyResult
from .tables import table
from .wording import command_words


def verdict(passed: bool) -> Text:
    return Text("passed", "green") if passed else Text("FAILED", "bold red")


def verify_parts(result: VerifyResult) -> Iterator[RenderableType]:
    yield f"{result.design}\nRTL against the exact model, simulated with {result.simulator}, seed {result.seed}"
    rows = ((case.name, f"{case.cycles:,}", f"{case.beats_checked:,}", verdict(case.passed)) for case in result.cases)
    yield table(("case", "cycles", "beats checked", "result"), rows, numbers=(1, 2))
    for case in result.cases:
        if not case.passed:
            yield f"{case.name}: {case.failure}"
            options = f"--sim {result.simulator} --seed {result.seed} --filter {case.name} --waves"
            yield f"  replay: kpugen verify {command_words(result.design)} {options}"
    yield f"{sum(case.passed for case in result.cases)} of {result.tests} cases passed in {result.cycles:,} cycles."
    if result.waves:
        yield f"Trace: {result.waves}"
