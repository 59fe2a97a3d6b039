"""Writes files so that a reader never sees half of one."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..hw.errors import InputError


def write_files(folder: Path, contents: Mapping[str, str | Path]) -> None:
    """Each entry is a file's text, or a file to move. Nothing in `folder` changes until all are on its disk."""
    try:
        with tempfile.TemporaryDirectory(dir=folder, prefix=".kpugen-") as staging:
            for name, content in contents.items():
                if isinstance(content, Path):
                    shutil.move(content, Path(staging, name))
                else:
                    Path(staging, name).write_text(content, encoding="utf-8", newline="\n")
            for name in contents:
                Path(staging, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; choose another output folder") from None
