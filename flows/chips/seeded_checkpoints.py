"""Writes a checkpoint folder with seeded weights."""

import os
from dataclasses import dataclass
from pathlib import Path

from ...hw.designs import model_path
from ...inputs.errors import InputError
from ...inputs.messages import show
from ...networks.checkpoint_writer import checkpoint_files
from ...networks.k3_workload import seeded_k3
from ...networks.tensor_files import INDEX_FILE
from ...toolchain.files import write_files
from ..checks import check_seed, make_folder
from .checkpoint_model import check_size
from .model_files import open_k3


@dataclass(frozen=True)
class CheckpointResult:
    folder: Path
    files: tuple[Path, ...]
    parameters: int


def write_checkpoint(
    model: str | os.PathLike[str], folder: str | os.PathLike[str], *, seed: int = 0
) -> CheckpointResult:
    """A Hugging Face folder in the shape of `k3-mini`, or of a config. It never replaces other weights."""
    seed, opened = check_seed(seed), open_k3(model_path(model, Path()) if isinstance(model, str) else os.fspath(model))
    if not opened:
        raise InputError(
            f"{show(os.fspath(model))} is no model in K3's form; give k3-mini or the path of a config.json"
        )
    parameters = check_size(opened.network)
    tensors = seeded_k3(opened.network, seed, 0, packed_experts=opened.packed_experts).tensors
    target, contents = make_folder(Path(folder)), checkpoint_files(opened.network, tensors)
    for name in (*contents, INDEX_FILE):
        file, content = target / name, contents.get(name, b"")
        if file.exists() and not (
            file.is_file() and file.stat().st_size == len(content) and file.read_bytes() == content
        ):
            raise InputError(f"{file} exists, and would be lost or left to mislead; choose an empty folder")
    write_files(target, contents)
    return CheckpointResult(target, tuple(target / name for name in contents), parameters)
