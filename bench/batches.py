"""Steps of many tokens: `k3-serve` on a trained model."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from time import process_time

import numpy as np

from kpugen.compiler.images.job import Request
from kpugen.flows import PredictResult, RunResult, predict, run, synthesize
from kpugen.flows.chips.model_files import open_k3
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.runs.runner import run_exactly
from kpugen.hw import ChipParams
from kpugen.hw.designs import CHIPS

from .pages import Row, progress, publish, table, test_data, verdict

BATCH, PASSAGE, PROMPT, DRAFTS = 8, 32, 256, 7
COSINE_LIMIT = 1e-4


@dataclass(frozen=True)
class Case:
    """A run of the novel. It is timed on the tokens that it generates, or on its prompt if there are none."""

    tokens: list[list[int]]
    generate: int = 0

    def simulate(self, design: ChipParams) -> RunResult:
        return run(design, tokens=self.tokens, generate=self.generate, progress=progress)

    def cycles_per_token(self, result: RunResult | PredictResult) -> float:
        phase = result.decode if self.generate else result.prefill
        return phase.cycles / phase.tokens


def serving(preset: str = "k3-serve") -> tuple[ChipParams, Case, Case]:
    """The preset on `k3-tales`, its batch of passages, and its long prompt."""
    design = CHIPS[preset].replace(model=str(test_data() / "k3-tales"))
    ids = list(open_k3(design.model).tokenizer().encode_file(test_data() / "alice.txt"))
    return design, Case([ids[at * PROMPT :][:PASSAGE] for at in range(BATCH)], PASSAGE), Case([ids[:PROMPT]])


@dataclass(frozen=True)
class Timed:
    name: str
    result: RunResult
    cycles: float
    limit: int
    predicted: float | None = None

    @property
    def passed(self) -> bool:
        return self.result.passed and self.cycles <= self.limit and self.result.worst_cosine_gap <= COSINE_LIMIT

    def row(self) -> Row:
        return {
            "run": self.name,
            "cycles": f"{self.cycles:,.0f}",
            "limit": f"{self.limit:,}",
            "`predict` is off by": f"{self.predicted / self.cycles - 1:+.1%}" if self.predicted else "",
            "port is busy": f"{self.result.profile.utilization['port']:.0%}",
            "worst 1 - cos": f"{self.result.worst_cosine_gap:.1e}",
            "RTL equals model": verdict(self.result.passed),
        }


def _timed(name: str, design: ChipParams, case: Case, limit: int) -> Timed:
    result, predicted = case.simulate(design), predict(design, tokens=case.tokens, generate=case.generate)
    return Timed(name, result, case.cycles_per_token(result), limit, case.cycles_per_token(predicted))


def _drafted(design: ChipParams, passage: list[int], drafts: tuple[int, ...]) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        run(design, tokens=passage, engine="exact", save=Path(folder, "prefix"))
        result = run(design, resume=Path(folder, "prefix"), drafts=drafts, progress=progress)
    name = f"{result.accepted_drafts} drafts checked, accepted and replayed, in all"
    return Timed(name, result, result.cycles, 46_000)


def serve() -> bool:
    design, passages, long_prompt = serving()
    passage = passages.tokens[0]
    alone = _timed("one sequence, for each generated token", design, Case([passage], DRAFTS + 1), 31_000)
    drafted = _drafted(design, passage, alone.result.inputs[-DRAFTS:])
    prompt = _timed(f"a prompt of {PROMPT}, for each token", design, long_prompt, 3000)
    batch = _timed(f"{BATCH} sequences, for each generated token", design, passages, 7500)
    runs, logits = (alone, drafted, prompt, batch), alone.result.logits
    same = np.array_equal(batch.result.logits[: len(logits)], logits)
    same &= np.array_equal(drafted.result.logits, logits[PASSAGE:])
    bits = f"The first sequence {'has' if same else 'DOES NOT have'} the same bits alone, in the batch and with drafts."
    publish("serve", f"{table([each.row() for each in runs])}\n\n{bits}")
    publish(
        "serve",
        f"`k3-serve` takes many tokens in a step. On a small trained K3, simulated, a token takes {alone.cycles:,.0f} "
        f"cycles alone, {batch.cycles:,.0f} in a batch of {BATCH}, and {prompt.cycles:,.0f} in a prompt "
        "([method](docs/results.md#serving)).",
        "README.md",
    )
    return all(each.passed for each in runs) and same and drafted.result.accepted_drafts == DRAFTS


def serve_area() -> bool:
    design, _, prompt = serving()
    gates, target = synthesize(design, recipe="area", timer="opensta", progress=progress), Target(design)
    loaded = target.load(None, (Request(tuple(prompt.tokens[0])),), 0, 0)
    job = target.model.job(target.compiled, loaded, loaded.requests)
    fixed = target.model.fixed_segments(target.compiled, loaded)
    # The first run loads Numba's code.
    run_exactly(target.compiled, fixed, job)
    start = process_time()
    run_exactly(target.compiled, fixed, job)
    rate, area = PROMPT / (process_time() - start), gates.area_um2
    publish(
        "serve-area",
        f"By the `area` recipe the chip synthesizes to {area.total / 1e6:.2f} mm² (limit 6), of which "
        f"{area.macro / 1e6:.2f} are macros, with a critical path of {gates.critical_path_ns:.2f} ns (limit 10). "
        "Its exact model takes "
        f"{rate:.0f} tokens of the prompt in a second of one processor's time (at least 100).",
    )
    return area.total <= 6e6 and gates.meets_clock and rate >= 100
