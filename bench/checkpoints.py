"""Chips for checkpoints: formats, other shapes, streaming, and K3's true sizes."""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from kpugen.flows import RunResult, run, synthesize, verify
from kpugen.flows.datasheet import markdown_table
from kpugen.flows.model_files import compile_design, open_k3
from kpugen.hw import ChipParams
from kpugen.hw.core.isa import Space
from kpugen.hw.core.tiles import TILED_FORMATS
from kpugen.hw.designs import CHIPS
from kpugen.hw.formats.blocks import ceil_div
from kpugen.networks.checkpoint_writer import checkpoint_files
from kpugen.networks.description import Network
from kpugen.networks.k3_workload import seeded_k3
from kpugen.networks.uniform import uniform
from kpugen.networks.variations import VARIATIONS, VERY_SMALL
from kpugen.toolchain.files import write_files

from .pages import progress, publish, test_data
from .speed import measured

MINI = CHIPS["k3-mini"]
STREAMING = MINI.replace(program="memory")
COSINE_LIMIT = 1e-4
_HEADER = ("cycles per token", "worst 1 - cos", "RTL equals model")


def _figures(result: RunResult) -> tuple[str, ...]:
    return f"{result.cycles_per_token:,.0f}", f"{result.worst_cosine_gap:.1e}", "yes" if result.passed else "NO"


def _is_right(result: RunResult) -> bool:
    return result.passed and result.worst_cosine_gap <= COSINE_LIMIT


def _written(network: Network, folder: Path) -> str:
    """Kimi-Linear has no MXFP4 tensors."""
    folder.mkdir()
    write_files(
        folder, checkpoint_files(network, seeded_k3(network, 0, 0, packed_experts=bool(uniform(network).situ)).tensors)
    )
    return str(folder)


def _needed_bytes(design: ChipParams) -> int:
    """The codes, scales and zero points that a token uses, with no padding."""
    compiled, total = compile_design(design), 0
    for product in filter(None, (step.product for step in compiled.steps)):
        form = TILED_FORMATS[compiled.layout.format_of(product)]
        per_group = (Space.ZEROS in form.parts) + 2 * (Space.SCALES in form.parts)
        total += product.outputs * (product.inputs * form.bits // 8 + ceil_div(product.inputs, form.group) * per_group)
    return total


def _gates(design: ChipParams) -> tuple[str, bool]:
    gates = synthesize(design, recipe="baseline", timer="opensta", progress=progress)
    words = f"{gates.area_um2.total / 1e6:.2f} mm² with a critical path of {gates.critical_path_ns:.2f} ns"
    return words, gates.meets_clock and gates.area_um2.total <= 4e6


def formats() -> bool:
    folder, rows, passed = test_data() / "k3-tiny", [], True
    for choice in (*({"dense": each} for each in ("int16", "int8", "int4", "mxfp4")), {"expert_activations": "mxfp8"}):
        design = MINI.replace(model=str(folder), **choice)
        result = run(design, tokens=folder / "tokens.npy", progress=progress)
        needed = _needed_bytes(design) / design.port_bytes / result.cycles_per_token
        errors = (f"{layer.error:.1e}" for layer in (result.layers[0], result.layers[-1]))
        name = "`{}={}`".format(*next(iter(choice.items())))
        rows.append((name, f"{result.bytes_read_per_token:,.0f}", f"{needed:.0%}", *errors, *_figures(result)))
        passed &= result.passed and (design.dense != "int4" or needed >= 0.7)
        passed &= choice != {"dense": "int16"} or (_is_right(result) and result.cycles_per_token <= 31_000)
    header = ("choice", "bytes read per token", "port carries needed bytes", "error after layer 0", "after layer 7")
    size, fits = _gates(MINI)
    table = markdown_table((*header, *_HEADER), rows)
    publish("checkpoints", f"{table}\n\nWith its own model, `k3-mini` synthesizes by the `baseline` recipe to {size}.")
    return passed and fits


def shapes() -> bool:
    rows, passed = [], True
    with tempfile.TemporaryDirectory() as name:
        for index, (label, network) in enumerate(VARIATIONS.items()):
            folder = _written(network, Path(name, str(index)))
            own, loaded = (
                run(MINI.replace(model=folder), progress=progress),
                run(STREAMING, checkpoint=folder, progress=progress),
            )
            rows.append((label, *_figures(own), *_figures(loaded)))
            passed &= _is_right(own) and _is_right(loaded)
    header = ("differs from `k3-mini` by", "own chip: cycles per token", *_HEADER[1:], "streaming: cycles per token")
    publish("shapes", markdown_table((*header, *_HEADER[1:]), rows))
    return passed


def streaming() -> bool:
    tiny = test_data() / "k3-tiny"
    runs = {"`k3-tiny` on `k3-mini program=memory`": run(STREAMING, checkpoint=tiny, tokens=tiny / "tokens.npy")}
    with tempfile.TemporaryDirectory() as name:
        sizes = {"mac_cols": 2, "kda_lanes": 8, "attnres_lanes": 4, "vector_lanes": 8, "port_bits": 256}
        small = MINI.replace(
            model=_written(VERY_SMALL, Path(name, "model")), cache_positions=1024, state_kept_kib=0, **sizes
        )
        ids, prefix = np.random.default_rng(0).integers(VERY_SMALL.vocabulary, size=1024).tolist(), Path(name, "prefix")
        plain = run(small, tokens=ids[:140], generate=20, progress=progress)
        first = runs["a very small model, saved"] = run(small, tokens=ids[:140], save=prefix, progress=progress)
        rest = runs["resumed"] = run(small, resume=prefix, generate=20, progress=progress)
        drafts = [*plain.inputs[141:146], (plain.inputs[146] + 1) % VERY_SMALL.vocabulary, 0, 0]
        drafted = run(small, resume=prefix, drafts=drafts, generate=15, progress=progress)
        runs[f"resumed, with {drafted.accepted_drafts} of {len(drafts)} drafts accepted"] = drafted
        is_checked = verify(small, progress=progress).passed
        runs["a long run of it"] = run(small, tokens=ids, progress=progress)
    same = all(np.array_equal(np.vstack([first.logits, each.logits]), plain.logits) for each in (rest, drafted))
    table = markdown_table(
        ("run", "tokens", *_HEADER), [(name, each.tokens, *_figures(each)) for name, each in runs.items()]
    )
    size, fits = _gates(STREAMING.replace(expert_activations="mxfp8"))
    verdict = f"Both resumed runs {'give' if same else 'DO NOT give'} the bits of plain decoding."
    publish(
        "streaming",
        f"{table}\n\n{verdict} With MXFP8 too, the streaming `k3-mini` synthesizes by the `baseline` recipe to {size}.",
    )
    return same and fits and is_checked and all(map(_is_right, runs.values()))


def true_size() -> bool:
    config = test_data() / "configs" / "kimi-k3.json"
    command = [sys.executable, "-m", "kpugen.cli", "compile", "k3-mini", f"model={config}", "cache.positions=1048576"]
    usage = measured([*command, "--json"], Path.cwd(), {})
    plan = json.loads(usage.output)
    end = plan["regions"][-1]["address"] + plan["regions"][-1]["bytes"]
    compiled = (
        f"All of K3 compiles in {usage.seconds:.0f} s and {usage.peak_gb:.2f} GB, to {plan['vector_instructions']:,} "
        f"vector and {plan['fetch_instructions']:,} fetch instructions and a plan for {end:,} bytes."
    )
    k3 = open_k3(str(config)).network
    experts = replace(k3.experts, count=1, chosen=1, shared=0)
    one_layer = replace(k3, layers=("kda",), dense_layers=0, experts=experts, block_size=None, vocabulary=64)
    with tempfile.TemporaryDirectory() as name:
        design = MINI.replace(model=_written(one_layer, Path(name, "model")), dense="int4", port_bits=2048, mac_cols=16)
        result = run(design, tokens=[1, 2], progress=progress)
    cycles = {part.name: f"{part.total:,.0f}" for part in result.profile.parts} if result.profile else {}
    row = (cycles.get("L0.kda"), cycles.get("L0.moe"), f"{result.bytes_read_per_token:,.0f}", *_figures(result))
    table = markdown_table(
        ("KDA sub-layer, cycles", "expert and latent projections", "bytes read per token", *_HEADER), [row]
    )
    publish("true-size", f"{compiled}\n\n{table}")
    return result.passed and usage.seconds < 60 and usage.peak_gb < 2
