"""Random faults in each unit's Verilog, against that unit's bench."""

from dataclasses import asdict
from functools import partial

from kpugen.flows.generation import build_rtl
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw.designs import UNITS
from kpugen.sim.cases import cases_for
from kpugen.sim.equivalence import prove_harmless
from kpugen.sim.faults import FaultTrial
from kpugen.sim.mutation import KINDS, Fault, draw_faults
from kpugen.toolchain.cache import cached, digest, source_digest
from kpugen.toolchain.process import run_together

from .pages import progress, publish

# It draws the faults, the data and the stalls. After writing a case against a fault of this draw, choose another.
SEED = 7001
FAULTS, LEAST_FOUND = 100, 95
OUTCOMES = ("caught", "same logic", "same behaviour", "missed")


def _outcomes(unit: str) -> dict[Fault, str]:
    design, rtl = UNITS[unit], build_rtl(UNITS[unit])
    faults, cases = draw_faults(rtl, FAULTS, SEED), cases_for(design, SEED)
    trial = FaultTrial(rtl, design.streams, cases, faults, SEED)
    key = digest(rtl.files, SEED, source_digest("sim", "models/exact"))

    def judge(fault: Fault) -> str:
        return "caught" if trial.catches(fault) else prove_harmless(rtl, design.streams, fault) or "missed"

    def recall(number: int, fault: Fault) -> str:
        outcome = cached("faults", digest(key, asdict(fault)), str, partial(judge, fault))
        progress(f"{number} of {len(faults)}: {fault}: {outcome}")
        return outcome

    outcomes = run_together([partial(recall, number, fault) for number, fault in enumerate(faults, start=1)])
    return dict(zip(faults, outcomes, strict=True))


def _counts(outcomes: list[str]) -> list[int]:
    return [len(outcomes), *map(outcomes.count, OUTCOMES)]


def run() -> bool:
    by_unit = {unit: _outcomes(unit) for unit in UNITS}
    judged = [pair for outcomes in by_unit.values() for pair in outcomes.items()]
    found = {unit: sum(outcome != "missed" for outcome in each.values()) for unit, each in by_unit.items()}
    units = [(f"`{unit}`", *_counts(list(each.values())), found[unit]) for unit, each in by_unit.items()]
    kinds = [(kind, *_counts([outcome for fault, outcome in judged if fault.kind == kind])) for kind in KINDS]
    missed = [f"- {fault}" for fault, outcome in judged if outcome == "missed"]
    tables = (
        markdown_table(("unit", "faults", *OUTCOMES, f"caught or harmless (limit {LEAST_FOUND})"), units),
        markdown_table(("kind", "faults", *OUTCOMES), kinds),
        "\n".join([f"Missed, with seed {SEED}:", "", *(missed or ["- none"])]),
    )
    publish("faults", "\n\n".join(tables), "docs/verification.md")
    return min(found.values()) >= LEAST_FOUND
