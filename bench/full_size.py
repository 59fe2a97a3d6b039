"""K3 at its own sizes: two layers in RTL, and the whole of it through the compiler and the cycle model."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from kpugen.compiler.images.job import Request
from kpugen.compiler.program import Scope
from kpugen.flows.chips.checkpoint_model import K3Model
from kpugen.flows.chips.model_files import open_k3
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.generation import chip_rtl
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.flows.runs.runner import run_rtl
from kpugen.flows.runs.timed_runs import TimedRun
from kpugen.hw.core.instructions import Engine
from kpugen.hw.designs import CHIPS
from kpugen.networks.context import Context
from kpugen.networks.description import Layer
from kpugen.networks.layers.dense import Dense
from kpugen.networks.layers.kda import Kda
from kpugen.networks.layers.mla import Mla
from kpugen.sim.chip.memory import MEMORY_TIMINGS
from kpugen.sim.core.simulator import build_simulator

from .pages import progress, publish
from .usage import measured_kpugen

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
    lines = [compiled.lines[place - 1] for place in timeline["step"]]
    mac, (mla,) = compiled.build.mac, compiled.image.network.specs(Mla)
    attending = timeline[[line.scope == Scope.WINDOW for line in lines]]
    useful = mla.heads * POSITIONS * (2 * mla.latent_dim + mla.extra_dim) * compiled.build.cache_passes
    last = max(timeline[[line.part == "L0.kda" for line in lines]], key=lambda each: each["finished"])
    cycles = attending["finished"].max() - attending["valid"][attending["engine"] == Engine.MATRIX].min()
    return useful / mac.multiply_adds / cycles, (last["reads"] + last["writes"]) / last["finished"]


def full_k3() -> bool:
    words = ["k3-serve", "model=kimi-k3", "cache.positions=1048576", "--json"]
    compiling = measured_kpugen(["compile", *words], Path.cwd())
    predicting = measured_kpugen(["predict", "--batch", "8", "--context", "8k", *words], Path.cwd())
    plan, decode = json.loads(compiling.output), json.loads(predicting.output)["decode"]
    end = plan["regions"][-1]["address"] + plan["regions"][-1]["bytes"]
    count = plan["vector_instructions"] + plan["fetch_instructions"]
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
