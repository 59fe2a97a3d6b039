"""Writes files so that a reader never sees half of one."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..inputs.errors import InputError


def write_files(folder: Path, contents: Mapping[str, str | bytes | Path]) -> None:
    """Each entry is a file's content, or a file to move. Nothing in `folder` changes until all are on its disk."""
    try:
        with tempfile.TemporaryDirectory(dir=folder, prefix=".kpugen-") as staging:
            staged = {name: Path(staging, str(index)) for index, name in enumerate(contents)}
            for name, content in contents.items():
                if isinstance(content, Path):
                    shutil.move(content, staged[name])
                else:
                    staged[name].write_bytes(content if isinstance(content, bytes) else content.encode())
            for name in contents:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                if (folder / name).is_dir():
                    raise InputError(f"{folder / name} is a folder; move it, or choose another output folder")
            try:
                _move_in(staged, folder)
            except KeyboardInterrupt:  # some old files and some new would be worse than either
                _move_in(staged, folder)
                raise
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; choose another output folder") from None


def _move_in(staged: Mapping[str, Path], folder: Path) -> None:
    for name, file in staged.items():
        if file.exists():
            file.replace(folder / name)
