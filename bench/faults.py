"""Random faults in the Verilog of each unit and of a small chip, against its bench."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from inspect import getfile

from kpugen.flows.chip_cases import model_cases
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.generation import build_rtl, chip_rtl
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.flows.program_cases import program_cases
from kpugen.flows.verification import chip_bench
from kpugen.hw.designs import UNITS, load_design
from kpugen.sim.cases import cases_for
from kpugen.sim.equivalence import Proof, prove_harmless, prove_harmless_in_chip
from kpugen.sim.faults import FaultTrial
from kpugen.sim.mutation import KINDS, Fault, draw_faults
from kpugen.sim.runner import run_cases
from kpugen.toolchain.cache import cached, digest, file_digest, source_digest
from kpugen.toolchain.process import run_together

from .gates import PAGE, SMALL_CHIP
from .pages import progress, publish

# It draws the faults, the data and the stalls. After writing a case against a fault of this draw, choose another.
SEED, CHIP_SEED = 7001, 8202
FAULTS, LEAST_FOUND = 100, 95
OUTCOMES = ("caught", "same logic", "same behaviour", "missed")
# Most faults in a unit fail one of the first cases.
FIRST_CASES = 2

Outcomes = Mapping[Fault, str]


def _judge_all(
    faults: Sequence[Fault], trial: FaultTrial, prove: Callable[[Fault], Proof | None], key: str
) -> Outcomes:
    """Each outcome is cached, so that a run that was stopped goes on where it was."""

    def judge(fault: Fault) -> str:
        return "caught" if trial.catches(fault) else prove(fault) or "missed"

    def recall(number: int, fault: Fault) -> str:
        outcome = cached("faults", digest(key, asdict(fault)), str, partial(judge, fault))
        progress(f"{number} of {len(faults)}: {fault}: {outcome}")
        return outcome

    outcomes = run_together([partial(recall, number, fault) for number, fault in enumerate(faults, start=1)])
    return dict(zip(faults, outcomes, strict=True))


def _unit_outcomes(unit: str) -> Outcomes:
    design, rtl = UNITS[unit], build_rtl(UNITS[unit])
    faults, cases = draw_faults(rtl, FAULTS, SEED), cases_for(design, SEED)
    bench = partial(run_cases, streams=design.streams, seed=SEED)
    trial = FaultTrial(rtl, bench, (cases[:FIRST_CASES], cases[FIRST_CASES:]), faults)
    key = digest(rtl.files, SEED, source_digest("sim", "models/exact"))
    return _judge_all(faults, trial, partial(prove_harmless, rtl, design.streams), key)


def _chip_outcomes() -> Outcomes:
    """The random programs find the most for their cycles, so they go first."""
    chip = Target(load_design(SMALL_CHIP))  # pyright: ignore[reportArgumentType]
    rtl, cases = chip_rtl(chip.compiled), program_cases(chip, CHIP_SEED) + model_cases(chip, CHIP_SEED)
    faults = draw_faults(rtl, FAULTS, CHIP_SEED)
    trial = FaultTrial(rtl, chip_bench(chip, seed=CHIP_SEED), [[case] for case in cases], faults)
    images = [hashlib.sha256(run.image).hexdigest() for case in cases for run in case.runs]
    code = source_digest("sim", "models/exact"), [file_digest(getfile(each)) for each in (model_cases, program_cases)]
    key = digest(rtl.files, CHIP_SEED, images, code)
    return _judge_all(faults, trial, partial(prove_harmless_in_chip, rtl), key)


def _counts(outcomes: list[str]) -> list[int]:
    return [len(outcomes), *map(outcomes.count, OUTCOMES)]


def _publish(block: str, noun: str, by_design: Mapping[str, Outcomes], seed: int) -> bool:
    judged = [pair for outcomes in by_design.values() for pair in outcomes.items()]
    found = {name: sum(outcome != "missed" for outcome in each.values()) for name, each in by_design.items()}
    designs = [(f"`{name}`", *_counts(list(each.values())), found[name]) for name, each in by_design.items()]
    kinds = [(kind, *_counts([outcome for fault, outcome in judged if fault.kind == kind])) for kind in KINDS]
    missed = [f"- {fault}" for fault, outcome in judged if outcome == "missed"]
    tables = (
        markdown_table((noun, "faults", *OUTCOMES, f"caught or harmless (limit {LEAST_FOUND})"), designs),
        markdown_table(("kind", "faults", *OUTCOMES), kinds),
        "\n".join([f"Missed, with seed {seed}:", "", *(missed or ["- none"])]),
    )
    publish(block, "\n\n".join(tables), PAGE)
    return min(found.values()) >= LEAST_FOUND


def run() -> bool:
    return _publish("faults", "unit", {unit: _unit_outcomes(unit) for unit in UNITS}, SEED)


def chip() -> bool:
    return _publish("chip-faults", "chip", {SMALL_CHIP.name: _chip_outcomes()}, CHIP_SEED)
