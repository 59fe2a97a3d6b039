"""Starts programs that were built for a newer C library than this system's."""

import os
import platform
from pathlib import Path

from ..inputs.errors import ToolError
from . import fetch

_NAME, _PACKAGES = "glibc", ("sysroot_linux-64=2.39", "libstdcxx")
_LIBRARIES = "x86_64-conda-linux-gnu/sysroot/lib64"


def check_linux_x86_64(what: str, advice: str) -> None:
    if (here := (platform.system(), platform.machine())) != ("Linux", "x86_64"):
        raise ToolError(f"{what} is built only for Linux on x86-64, and this is {' on '.join(here)}; {advice}")


def install_loader() -> None:
    fetch.install_once(_NAME, lambda prefix: fetch.fetch_conda(_PACKAGES, prefix))


def loader_command(*library_folders: Path) -> list[str] | None:
    """The words that go before such a program's path, or None if the loader is not installed."""
    if not fetch.is_installed(_NAME):
        return None
    prefix = fetch.tool_folder(_NAME)
    folders = (prefix / _LIBRARIES, prefix / "lib", *library_folders)
    return [str(folders[0] / "ld-linux-x86-64.so.2"), "--library-path", os.pathsep.join(map(str, folders))]
