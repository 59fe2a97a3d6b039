"""Tells whether a fetched tool's folder is still as it was installed, without reading its gigabyte each time."""

import json
import os
import stat
from contextlib import suppress
from pathlib import Path

from ..inputs.errors import InputError
from .cache import checksum
from .files import write_files

_INVENTORY = ".installed"


def take_inventory(folder: Path) -> None:
    """Marks the folder as finished. Python may rewrite its own compiled files, so those are left out."""
    entries = {}
    for file in folder.rglob("*"):
        about = file.lstat()
        is_ours = file.name == _INVENTORY or file.parent.name.startswith(".kpugen-")
        if not (stat.S_ISDIR(about.st_mode) or is_ours or file.suffix == ".pyc"):
            content = checksum(file) if stat.S_ISREG(about.st_mode) else None
            entries[str(file.relative_to(folder))] = (_form(about), about.st_mtime_ns, content)
    write_files(folder, {_INVENTORY: json.dumps(entries)})


def is_whole(folder: Path) -> bool:
    """Whether the folder matches its inventory.

    Only files whose time has changed are read. Earlier releases left an empty inventory, which is filled in now.
    """
    try:
        if not (text := (folder / _INVENTORY).read_text()):
            with suppress(InputError, OSError):  # the cache may be read-only
                take_inventory(folder)
            return True
        for name, (form, time, content) in json.loads(text).items():
            about = os.lstat(f"{folder}/{name}")
            if _form(about) != form or (content and about.st_mtime_ns != time and checksum(folder / name) != content):
                return False
    except (OSError, ValueError, TypeError, AttributeError, RecursionError):
        return False
    return True


def _form(about: os.stat_result) -> list[int]:
    return [about.st_size, about.st_mode & stat.S_IXUSR]
