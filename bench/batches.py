"""Steps of many tokens: `k3-serve` on a trained model, and one chip at K3's true sizes."""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np

from kpugen.compiler.images.job import Request
from kpugen.compiler.program import Scope
from kpugen.flows import RunResult, predict, run, synthesize
from kpugen.flows.chips.checkpoint_model import K3Model
from kpugen.flows.chips.model_files import open_k3
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.generation import chip_rtl
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.flows.runs.runner import run_exactly, run_rtl
from kpugen.flows.runs.timed_runs import TimedRun
from kpugen.hw import ChipParams
from kpugen.hw.core.instructions import Engine
from kpugen.hw.designs import CHIPS
from kpugen.networks.context import Context
from kpugen.networks.description import Layer
from kpugen.networks.layers.dense import Dense
from kpugen.networks.layers.kda import Kda
from kpugen.networks.layers.mla import Mla
from kpugen.sim.chip.memory import MEMORY_TIMINGS
from kpugen.sim.core.simulator import build_simulator

from .pages import progress, publish, test_data
from .speed import measured

BATCH, PASSAGE, PROMPT, DRAFTS = 8, 32, 256, 7
TRUE_SIZE = CHIPS["k3-serve"].replace(
    dense="int4",
    port_bits=2048,
    kda_lanes=128,
    step_tokens=1,
    step_sequences=1,
    cache_window=256,
    weights_prefetch_kib=128,
)
POSITIONS, ABOVE_4_GIB = 2048, 5 << 30


def serving(preset: str = "k3-serve") -> tuple[ChipParams, list[int]]:
    design = CHIPS[preset].replace(model=str(test_data() / "k3-tales"))
    return design, list(open_k3(design.model).tokenizer().encode_file(test_data() / "alice.txt"))


def serve() -> bool:
    design, ids = serving()
    passages = [ids[at * PROMPT :][:PASSAGE] for at in range(BATCH)]
    rows, passed = list[tuple[object, ...]](), True

    def add(name: str, result: RunResult, cycles: float, limit: int, predicted: float | None = None) -> None:
        nonlocal passed
        passed &= result.passed and cycles <= limit and result.worst_cosine_gap <= 1e-4
        error, port = (
            predicted and f"{predicted / cycles - 1:+.1%}",
            result.profile and f"{result.profile.utilization['port']:.0%}",
        )
        verdict = "yes" if result.passed else "NO"
        rows.append(
            (name, f"{cycles:,.0f}", f"{limit:,}", error or "", port, f"{result.worst_cosine_gap:.1e}", verdict)
        )
        progress(str(rows[-1]))

    def timed(name: str, phase: str, limit: int, **options: object) -> RunResult:
        result, predicted = run(design, progress=progress, **options), predict(design, **options)
        simulated, modelled = (
            getattr(each, phase).cycles / getattr(each, phase).tokens for each in (result, predicted)
        )
        add(name, result, simulated, limit, modelled)
        return result

    alone = timed("one sequence, for each generated token", "decode", 31_000, tokens=passages[0], generate=DRAFTS + 1)
    with tempfile.TemporaryDirectory() as folder:
        run(design, tokens=passages[0], engine="exact", save=Path(folder, "prefix"))
        drafted = run(design, resume=Path(folder, "prefix"), drafts=alone.inputs[-DRAFTS:], progress=progress)
    add(
        f"{drafted.accepted_drafts} drafts checked, accepted and replayed, in all", drafted, drafted.cycles or 0, 46_000
    )
    prompt = timed(f"a prompt of {PROMPT}, for each token", "prefill", 3000, tokens=ids[:PROMPT])
    batch = timed(f"{BATCH} sequences, for each generated token", "decode", 7500, tokens=passages, generate=PASSAGE)
    same = np.array_equal(batch.logits[: alone.tokens], alone.logits) and np.array_equal(
        drafted.logits, alone.logits[PASSAGE:]
    )
    header = ("run", "cycles", "limit", "`predict` is off by", "port is busy", "worst 1 - cos", "RTL equals model")
    verdict = (
        f"The first sequence {'has' if same else 'DOES NOT have'} the same bits alone, in the batch and with drafts."
    )
    publish("serve", f"{markdown_table(header, rows)}\n\n{verdict}")
    one, batched, prompted = (
        f"{phase.cycles / phase.tokens:,.0f}" for phase in (alone.decode, batch.decode, prompt.prefill) if phase
    )
    publish(
        "serve",
        f"`k3-serve` takes many tokens in a step. On a small trained K3, simulated, a token takes {one} cycles alone, "
        f"{batched} in a batch of {BATCH}, and {prompted} in a prompt ([method](docs/results.md#serving)).",
        "README.md",
    )
    return passed and same and drafted.accepted_drafts == DRAFTS


def serve_area() -> bool:
    design, ids = serving()
    gates, target = synthesize(design, recipe="area", timer="opensta", progress=progress), Target(design)
    loaded = target.load(None, (Request(tuple(ids[:PROMPT])),), 0, 0)
    job, fixed = (
        target.model.job(target.compiled, loaded, loaded.requests),
        target.model.fixed_segments(target.compiled, loaded),
    )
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


def true_size_job() -> tuple[Target, Request]:
    """A KDA layer and an MLA layer of K3's own sizes, with small blocks between them, after a random cache."""
    k3 = open_k3("kimi-k3").network
    layers = tuple(Layer(k3.specs(kind)[0], Dense(32)) for kind in (Kda, Mla))
    network = replace(k3, layers=layers, block_size=None, vocabulary=64)
    target = Target(TRUE_SIZE, model=K3Model("true size", network, packed_experts=True, data_address=ABOVE_4_GIB))
    placement, rng, form = target.compiled.placement, np.random.default_rng(0), target.compiled.build.floats
    scales = np.full(POSITIONS - 1, form.pack(*form.nearest(2.0**15)), "<u4").tobytes()
    cache = (rng.bytes((POSITIONS - 1) * each.record_bytes) + scales for each in placement.cache_arrays.values())
    return target, Request((1,), context=Context(POSITIONS - 1, bytes(placement.state_bytes), b"".join(cache)))


def true_size_shares(timed: TimedRun) -> tuple[float, float]:
    """The array's useful share of its peak in attention, and the port's busy share in the KDA sub-layer."""
    compiled, timeline = timed.compiled, timed.timeline
    lines, mac, (mla,) = (
        [compiled.lines[place - 1] for place in timeline["step"]],
        compiled.build.mac,
        compiled.image.network.specs(Mla),
    )
    attending = timeline[[line.scope == Scope.WINDOW for line in lines]]
    useful = mla.heads * POSITIONS * (2 * mla.latent_dim + mla.extra_dim) * compiled.build.cache_passes
    last = max(timeline[[line.part == "L0.kda" for line in lines]], key=lambda each: each["finished"])
    cycles = attending["finished"].max() - attending["valid"][attending["engine"] == Engine.MATRIX].min()
    return useful / mac.multiply_adds / cycles, (last["reads"] + last["writes"]) / last["finished"]


def full_k3() -> bool:
    words = ["k3-serve", "model=kimi-k3", "cache.positions=1048576", "--json"]
    compiling, predicting = (
        measured([sys.executable, "-m", "kpugen.cli", *command, *words], Path.cwd(), {})
        for command in (["compile"], ["predict", "--batch", "8", "--context", "8k"])
    )
    plan, decode = json.loads(compiling.output), json.loads(predicting.output)["decode"]
    end, count = (
        plan["regions"][-1]["address"] + plan["regions"][-1]["bytes"],
        plan["vector_instructions"] + plan["fetch_instructions"],
    )
    publish(
        "full-k3",
        f"All of K3 compiles for `k3-serve` in {compiling.seconds:.0f} s and {compiling.peak_gb:.2f} GB, to {count:,} "
        f"instructions and a plan for {end:,} bytes. `predict` takes {predicting.seconds:.1f} s (limit 10) to give "
        f"{decode['cycles'] / decode['tokens']:,.0f} cycles for each token of 8 sequences at 8,192 positions.",
    )
    return predicting.seconds < 10


def true_size() -> bool:
    target, request = true_size_job()
    compiled, loaded = target.compiled, target.model.seeded(0, 1)
    job, fixed = target.model.job(compiled, loaded, [request]), target.model.fixed_segments(compiled, loaded)
    rtl = chip_rtl(compiled, progress=progress, arithmetic="plain")
    simulator = build_simulator(compiled.build, rtl=rtl, progress=progress)
    result = run_rtl(compiled, fixed, job, simulator, MEMORY_TIMINGS["timed"], 0, progress)
    array, port = true_size_shares(result.timed)
    rows = [
        (
            f"attention of 96 heads over {POSITIONS:,} positions",
            "useful 4-bit multiply-adds over the array's peak",
            f"{array:.0%}",
            "75%",
        ),
        ("KDA sub-layer", "cycles in which the port moves a beat", f"{port:.0%}", "90%"),
    ]
    publish(
        "true-size",
        f"{markdown_table(('part', 'measure', 'share', 'at least'), rows)}\n\n"
        f"The run takes {result.timed.totals.cycles:,} cycles, "
        f"with its data from byte {compiled.image.regions[1].address:,} on, and "
        f"{'DIFFERS from' if result.difference else 'equals'} the exact model.",
    )
    return not result.difference and array >= 0.75 and port >= 0.9
