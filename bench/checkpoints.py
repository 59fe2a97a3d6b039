"""Chips for checkpoints: formats, and other shapes."""

import tempfile
from pathlib import Path

from kpugen.flows import RunResult, run, synthesize
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw import ChipParams
from kpugen.hw.designs import CHIPS
from kpugen.networks.checkpoint_writer import checkpoint_files
from kpugen.networks.description import Network
from kpugen.networks.k3_workload import seeded_k3
from kpugen.networks.uniform import uniform
from kpugen.networks.variations import VARIATIONS
from kpugen.toolchain.files import write_files

from .pages import progress, publish, test_data, verdict

MINI = CHIPS["k3-mini"]
ROOMY = MINI.replace(program="memory")
COSINE_LIMIT = 1e-4
_HEADER = ("cycles per token", "worst 1 - cos", "RTL equals model")


def _figures(result: RunResult) -> tuple[str, ...]:
    return f"{result.cycles_per_token:,.0f}", f"{result.worst_cosine_gap:.1e}", verdict(result.passed)


def _is_right(result: RunResult) -> bool:
    return result.passed and result.worst_cosine_gap <= COSINE_LIMIT


def _written(network: Network, folder: Path) -> str:
    """Kimi-Linear has no MXFP4 tensors."""
    folder.mkdir()
    write_files(
        folder, checkpoint_files(network, seeded_k3(network, 0, 0, packed_experts=bool(uniform(network).situ)).tensors)
    )
    return str(folder)


def _gates(design: ChipParams) -> tuple[str, bool]:
    gates = synthesize(design, recipe="baseline", timer="opensta", progress=progress)
    words = f"{gates.area_um2.total / 1e6:.2f} mm² with a critical path of {gates.critical_path_ns:.2f} ns"
    return words, gates.meets_clock and gates.area_um2.total <= 4e6


def formats() -> bool:
    folder, rows, passed = test_data() / "k3-tiny", [], True
    for choice in (*({"dense": each} for each in ("int16", "int8", "int4", "mxfp4")), {"expert_activations": "mxfp8"}):
        design = MINI.replace(model=str(folder), **choice)
        result = run(design, tokens=folder / "tokens.npy", progress=progress)
        needed = sum(layer.weight_bytes for layer in result.layers) / design.port_bytes / result.cycles_per_token
        cycles, gap, equals = _figures(result)
        gap = gap if choice == {"dense": "int16"} else ""
        name = "`{}={}`".format(*next(iter(choice.items())))
        rows.append((name, f"{result.bytes_read_per_token:,.0f}", f"{needed:.0%}", cycles, gap, equals))
        passed &= result.passed and (design.dense != "int4" or needed >= 0.7)
        passed &= choice != {"dense": "int16"} or (_is_right(result) and result.cycles_per_token <= 31_000)
    header = ("choice", "bytes read per token", "port carries the layers' matrices")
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
                run(ROOMY, checkpoint=folder, progress=progress),
            )
            rows.append((label, *_figures(own), *_figures(loaded)))
            passed &= _is_right(own) and _is_right(loaded)
    header = (
        "differs from `k3-mini` by",
        "own chip: cycles per token",
        *_HEADER[1:],
        "one chip for all: cycles per token",
    )
    publish("shapes", markdown_table((*header, *_HEADER[1:]), rows))
    return passed
