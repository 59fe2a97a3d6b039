"""Random networks on random chips, in RTL with a memory that stalls."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import count
from statistics import median

from kpugen.flows import predict
from kpugen.flows import run as decode
from kpugen.flows.random_pairs import FAMILIES, Pair, draw_pair
from kpugen.hw import ChipParams, InputError
from kpugen.sim.core.simulation import SimulationError
from kpugen.toolchain.cache import cached, digest, scratch_folder, source_digest

from .pages import progress, publish, table

PAIRS = 30
_MEMORIES = ("stress", "slow-stress")
_SOURCES = ("hw", "networks", "compiler", "models", "rtl_gen", "sim", "flows")


@dataclass(frozen=True)
class Outcome:
    """`model_error` is the cycle model's, as a share of the RTL's cycles with no stalls. It has no model of AXI."""

    refused: bool = False
    failure: str | None = None
    tokens: int = 0
    cycles: int = 0
    model_error: float | None = None


def _outcome(pair: Pair) -> Outcome:
    with scratch_folder() as folder:
        try:
            design = pair.write(folder)
        except InputError as error:
            if pair.refused_key and pair.refused_key in str(error):
                return Outcome(refused=True)
            raise
        try:
            runs = [pair.run(design, each, memory=_MEMORIES[pair.seed % 2]) for each in pair.trials]
        except SimulationError as error:
            return Outcome(failure=str(error))
        if failure := next((each.difference for each in runs if not each.passed), None):
            return Outcome(failure=failure)
        return Outcome(
            tokens=sum(each.tokens for each in runs),
            cycles=sum(each.cycles or 0 for each in runs),
            model_error=_model_error(pair, design) if design.bus == "native" else None,
        )


def _model_error(pair: Pair, design: ChipParams) -> float:
    given = {"tokens": pair.trials[0].prompts, "generate": pair.trials[0].generate}
    return predict(design, **given).cycles / decode(design, **given).cycles - 1


def _recalled(seed: int) -> Outcome:
    return cached("random-pairs", digest(source_digest(*_SOURCES), seed), Outcome, partial(_outcome, draw_pair(seed)))


def _outcomes() -> dict[int, Outcome]:
    """Of every seed from 0 on, until enough were not refused. One pair's C++ build already takes both cores."""
    outcomes = dict[int, Outcome]()
    for seed in count():
        outcomes[seed] = _recalled(seed)
        progress(f"seed {seed}: {outcomes[seed]}")
        if sum(not each.refused for each in outcomes.values()) == PAIRS:
            break
    return outcomes


def _row(name: str, outcomes: list[Outcome]) -> dict[str, object]:
    ran = [each for each in outcomes if not each.refused]
    return {
        "network": name,
        "drawn": len(outcomes),
        "refused": len(outcomes) - len(ran),
        "RTL equals the exact model": f"{sum(each.failure is None for each in ran)} of {len(ran)}",
        "tokens": f"{sum(each.tokens for each in ran):,}",
        "cycles": f"{sum(each.cycles for each in ran):,}",
    }


def _drawn(pairs: list[Pair]) -> str:
    features = Counter(
        name
        for pair in pairs
        for name, has in {
            "are on AXI": pair.choices["bus"] == "axi",
            "have single ports": pair.choices["memories.ports"] == 1,
            "run another checkpoint than their own": pair.host is not None,
            "check drafts": any(each.drafts for each in pair.trials),
            "sample": any(each.temperature and each.generate for each in pair.trials),
        }.items()
        if has
    )
    depths = len({pair.choices["pipeline"] for pair in pairs})
    *others, last = (f"{number} {name}" for name, number in features.most_common())
    return f"The chips have {depths} values of `pipeline`; {', '.join(others)} and {last}."


def run() -> bool:
    outcomes = _outcomes()
    pairs = [draw_pair(seed) for seed in outcomes]
    rows = [
        _row(family, [outcomes[pair.seed] for pair in pairs if pair.family == family])
        for family in dict.fromkeys(FAMILIES)
    ]
    errors = sorted(abs(each.model_error) for each in outcomes.values() if each.model_error is not None)
    failures = [f"- Seed {seed}: {each.failure}" for seed, each in outcomes.items() if each.failure]
    parts = (
        table([*rows, _row("all", list(outcomes.values()))]),
        f"{_drawn([pair for pair in pairs if not outcomes[pair.seed].refused])}\n"
        f"On the {len(errors)} with native ports and no stalls, the cycle model is within {median(errors):.1%} of the "
        f"RTL for half, and {errors[-1]:.1%} for all.",
        "\n".join(failures),
    )
    publish("random-pairs", "\n\n".join(filter(None, parts)), "docs/verification.md")
    return not failures
