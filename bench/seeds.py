"""The exact models of the nano chips against the float reference, over a thousand seeded workloads."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np

from kpugen.flows.chips.model_files import compile_design
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw.core.build import Build
from kpugen.hw.core.instructions import Finish, Vector
from kpugen.hw.designs import CHIPS
from kpugen.models.exact.core.program import execute
from kpugen.models.exact.core.storage import Storage
from kpugen.networks.nano import NanoWorkload, seeded_workload
from kpugen.networks.nano_image import read_outputs, write_image
from kpugen.networks.reference.decoder import Decoder, cosine_gaps
from kpugen.toolchain.cache import cached, digest, file_digest, source_digest

from .pages import progress, publish

SEEDS, POSITIONS, TOGETHER, LEAST_GOOD = 1000, 48, 50, 990
COSINE_LIMIT, NEAR_TIE = 2e-5, 1e-4


@dataclass(frozen=True)
class Miss:
    """A router at which the chip chose another expert, and by how much the right one leads it in float64."""

    position: int
    layer: int
    lead: float
    gap_if_followed: float


@dataclass(frozen=True)
class Outcome:
    seed: int
    worst_gap: float
    miss: Miss | None


def _judge(seed: int, workload: NanoWorkload, logits: np.ndarray, picks: np.ndarray) -> Outcome:
    network, parameters = workload.shape.network, workload.parameters()
    free = Decoder(network, parameters)
    worst = float(cosine_gaps(logits, np.array([free.step(token) for token in workload.tokens])).max())
    if worst <= COSINE_LIMIT:
        return Outcome(seed, worst, None)

    # The reference is run again with the chip's choices. If a tie is to blame, all else then agrees.
    led, rows, leads = Decoder(network, parameters), [], []
    for position, token in enumerate(workload.tokens):
        chosen = picks[position].reshape(len(network.layers), -1)
        rows.append(led.step(token, chosen))
        for layer, experts in enumerate(chosen):
            ranking = led.trace[f"L{layer}.moe.ranking"]
            if (lead := np.delete(ranking, experts).max() - ranking[experts].min()) > 0:
                leads.append((float(lead), position, layer))
    lead, position, layer = max(leads, default=(np.inf, -1, -1))
    return Outcome(seed, worst, Miss(position, layer, lead, float(cosine_gaps(logits, np.array(rows)).max())))


def _decoded(build: Build, workload: NanoWorkload) -> tuple[np.ndarray, np.ndarray]:
    """The logits, and each position's experts, as they stand once a layer has found its last."""
    image = write_image(workload)
    storage = Storage(build, np.frombuffer(image, np.uint8).copy())
    vectors = (each.instruction for each in execute(storage) if isinstance(each.instruction, Vector))
    lasts = (each for each in vectors if each.finish == Finish.PICK and each.rank == build.ranks - 1)
    picks = np.array([storage.picks[0].copy() for _ in lasts])
    return read_outputs(image, storage.memory.tobytes())[0].astype(float), picks.reshape(POSITIONS, -1)


def _outcomes(preset: str, first: int) -> tuple[Outcome, ...]:
    def run() -> tuple[Outcome, ...]:
        progress(f"{preset}: seeds {first} to {first + TOGETHER - 1}")
        seeds = range(first, first + TOGETHER)
        build, workloads = compile_design(CHIPS[preset]).build, (seeded_workload(seed, POSITIONS) for seed in seeds)
        return tuple(_judge(seed, each, *_decoded(build, each)) for seed, each in zip(seeds, workloads, strict=True))

    key = digest(
        str(CHIPS[preset]), first, source_digest("hw", "networks", "compiler", "models"), file_digest(__file__)
    )
    return cached("seeds", key, tuple[Outcome, ...], run)


def run() -> bool:
    summary, misses, passed = [], [], True
    for preset in ("nano", "nano-lite"):
        firsts = range(0, SEEDS, TOGETHER)
        with ProcessPoolExecutor() as pool:
            outcomes = [each for part in pool.map(_outcomes, [preset] * len(firsts), firsts) for each in part]
        good = [each.worst_gap for each in outcomes if not each.miss]
        summary.append((f"`{preset}`", f"{len(good):,}", f"{np.median(good):.1e}", f"{max(good):.1e}"))
        passed &= len(good) >= LEAST_GOOD
        for each in outcomes:
            if miss := each.miss:
                figures = (f"{figure:.1e}" for figure in (each.worst_gap, miss.lead, miss.gap_if_followed))
                misses.append((f"`{preset}`", each.seed, miss.position, miss.layer, *figures))
                passed &= miss.lead < NEAR_TIE and miss.gap_if_followed <= COSINE_LIMIT
    header = ("chip", f"seeds with every row within 2e-5 (limit {LEAST_GOOD})", "their worst row: median", "largest")
    columns = ("chip", "seed", "position", "layer", "worst row", "lead", "worst row with the chip's experts")
    details = markdown_table(columns, misses) if misses else "No seed missed."
    publish("seeds", f"{markdown_table(header, summary)}\n\n{details}")
    return passed
