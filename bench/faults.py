"""Random faults in the Verilog of each unit and of a small chip, against its bench."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from inspect import getfile
from typing import Any

from kpugen.flows.checks import load_chip
from kpugen.flows.chip_cases import model_cases
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.generation import build_rtl, chip_rtl
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.flows.program_cases import program_cases
from kpugen.flows.verification import chip_bench, chosen_cases
from kpugen.hw.designs import UNITS
from kpugen.hw.rtl import Rtl
from kpugen.sim.cases import cases_for
from kpugen.sim.chip.inner_benches import inner_benches
from kpugen.sim.equivalence import Proof, prove_harmless, prove_harmless_in_chip
from kpugen.sim.faults import Bench, FaultTrial
from kpugen.sim.mutation import KINDS, Fault, draw_faults
from kpugen.sim.runner import run_cases
from kpugen.toolchain.cache import cached, digest, file_digest, source_digest
from kpugen.toolchain.process import run_together

from .gates import PAGE, SMALL_CHIP
from .pages import progress, publish

# It draws the faults, the data and the stalls. After writing a case against a fault of this draw, choose another.
SEED, CHIP_SEED = 7002, 8303
FAULTS, LEAST_FOUND = 100, 95
CAUGHT, CAUGHT_INSIDE, MISSED = "caught", "caught inside", "missed"
UNIT_OUTCOMES = (CAUGHT, "same logic", "same behaviour", MISSED)
CHIP_OUTCOMES = (CAUGHT, CAUGHT_INSIDE, *UNIT_OUTCOMES[1:])
# Most faults in a unit fail one of the first cases.
FIRST_CASES = 2

Outcomes = Mapping[Fault, str]


class _Findings:
    """Faults that are missed until a step finds otherwise. Each finding is cached, so that a stopped run resumes."""

    def __init__(self, faults: Sequence[Fault], key: str) -> None:
        self.outcomes, self._key = dict.fromkeys(faults, MISSED), key

    def simulate(self, name: str, rtl: Rtl, bench: Bench, groups: Sequence[Sequence[Any]], outcome: str) -> None:
        if faults := self._missed_in(rtl):
            trial = FaultTrial(rtl, bench, groups, faults)
            self._judge(name, faults, lambda fault: outcome if trial.catches(fault) else MISSED)

    def prove(self, rtl: Rtl, proof: Callable[[Fault], Proof | None]) -> None:
        self._judge("proofs", self._missed_in(rtl), lambda fault: proof(fault) or MISSED)

    def _missed_in(self, rtl: Rtl) -> list[Fault]:
        modules = {module.name for module in rtl.modules}
        return [fault for fault, outcome in self.outcomes.items() if outcome == MISSED and fault.module in modules]

    def _judge(self, step: str, faults: Sequence[Fault], judge: Callable[[Fault], str]) -> None:
        def recall(number: int, fault: Fault) -> str:
            outcome = cached("faults", digest(self._key, step, asdict(fault)), str, partial(judge, fault))
            progress(f"{step}, {number} of {len(faults)}: {fault}: {outcome}")
            return outcome

        found = run_together([partial(recall, number, fault) for number, fault in enumerate(faults, start=1)])
        self.outcomes.update(zip(faults, found, strict=True))


def _unit_outcomes(unit: str) -> Outcomes:
    design, rtl = UNITS[unit], build_rtl(UNITS[unit])
    cases, bench = cases_for(design, SEED), partial(run_cases, streams=design.streams, seed=SEED)
    key = digest(rtl.files, SEED, source_digest("sim", "models/exact"))
    findings = _Findings(draw_faults(rtl, FAULTS, SEED), key)
    findings.simulate(unit, rtl, bench, (cases[:FIRST_CASES], cases[FIRST_CASES:]), CAUGHT)
    findings.prove(rtl, partial(prove_harmless, rtl, design.streams))
    return findings.outcomes


def _chip_outcomes() -> Outcomes:
    chip = Target(load_chip(SMALL_CHIP, "has engines"))
    rtl, cases = chip_rtl(chip.compiled), chosen_cases(chip, CHIP_SEED)
    # The random programs find the most for their cycles, so they go first.
    cases.sort(key=lambda case: not case.name.startswith("random_"))
    images = [hashlib.sha256(run.image).hexdigest() for case in cases for run in case.runs]
    makers = [file_digest(getfile(each)) for each in (model_cases, program_cases, chip_bench)]
    code = source_digest("sim", "models/exact", "hw/core"), makers
    findings = _Findings(draw_faults(rtl, FAULTS, CHIP_SEED), digest(rtl.files, CHIP_SEED, images, code))
    findings.simulate("chip", rtl, chip_bench(chip, seed=CHIP_SEED), [[case] for case in cases], CAUGHT)
    for inner in inner_benches(chip.compiled.build, rtl, CHIP_SEED):
        findings.simulate(inner.name, inner.rtl, inner.bench, [inner.cases], CAUGHT_INSIDE)
    findings.prove(rtl, partial(prove_harmless_in_chip, rtl))
    return findings.outcomes


def _publish(block: str, noun: str, by_design: Mapping[str, Outcomes], columns: Sequence[str], seed: int) -> bool:
    def counts(outcomes: list[str]) -> list[int]:
        return [len(outcomes), *map(outcomes.count, columns)]

    judged = [pair for outcomes in by_design.values() for pair in outcomes.items()]
    found = {name: sum(outcome != MISSED for outcome in each.values()) for name, each in by_design.items()}
    designs = [(f"`{name}`", *counts(list(each.values())), found[name]) for name, each in by_design.items()]
    kinds = [(kind, *counts([outcome for fault, outcome in judged if fault.kind == kind])) for kind in KINDS]
    missed = [f"- {fault}" for fault, outcome in judged if outcome == MISSED]
    tables = (
        markdown_table((noun, "faults", *columns, f"caught or harmless (limit {LEAST_FOUND})"), designs),
        markdown_table(("kind", "faults", *columns), kinds),
        "\n".join([f"Missed, with seed {seed}:", "", *(missed or ["- none"])]),
    )
    publish(block, "\n\n".join(tables), PAGE)
    return min(found.values()) >= LEAST_FOUND


def run() -> bool:
    return _publish("faults", "unit", {unit: _unit_outcomes(unit) for unit in UNITS}, UNIT_OUTCOMES, SEED)


def chip() -> bool:
    return _publish("chip-faults", "chip", {SMALL_CHIP.name: _chip_outcomes()}, CHIP_OUTCOMES, CHIP_SEED)
