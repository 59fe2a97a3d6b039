"""Reads back a folder that `generate` wrote, which its user may have edited since."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ...hw.axi import top_streams
from ...hw.designs import DesignSource, load_design
from ...hw.params import UnitParams
from ...hw.rtl import Rtl
from ...inputs.errors import InputError
from ...inputs.files import decode_text, read_limited
from ..output_folders import is_marked
from . import DROP_IN_TOP, build_rtl

FILE_LIST, DROP_IN_FOLDER = "filelist.f", "rtl/"
MAX_FILE_LIST_BYTES = 1 << 20


@dataclass(frozen=True)
class GeneratedFolder:
    """A drop-in has its Verilog and its file list `within` a subfolder. Listed paths start from `path` even so."""

    path: Path
    top: str
    within: str = ""

    def changed_files(self, design: UnitParams, rtl: Rtl) -> tuple[Path, ...]:
        """Returns the sources, and the file list, that differ from the `rtl` that the design gives now."""
        if self.within:
            rtl = build_rtl(design, self.top, drop_in=True)
        sources = {self.within + name: text for name, text in rtl.files.items()}
        expected = {**sources, self.within + FILE_LIST: file_list_text(sources)}
        files = ((self.path / name, text) for name, text in expected.items())
        return tuple(file for file, text in files if not file.is_file() or file.read_text(errors="replace") != text)


def file_list_text(sources: Iterable[str]) -> str:
    return "".join(f"{name}\n" for name in sources)


def folder_of(design: DesignSource) -> GeneratedFolder | None:
    """Returns the folder that a design file was generated into, if its Verilog is still there."""
    if not isinstance(design, str | os.PathLike) or (file := Path(design)).suffix != ".toml" or not is_marked(file):
        return None
    for within in ("", DROP_IN_FOLDER) if file.stem == DROP_IN_TOP else ("",):
        if (file.parent / within / f"{file.stem}.v").is_file():
            return GeneratedFolder(file.parent.absolute(), file.stem, within)
    return None


def open_folder(path: Path, design: UnitParams) -> tuple[GeneratedFolder, str]:
    """Returns the folder and the text of its file list. The top is the listed module that has a design file."""
    path, within = _layout(path.absolute())
    if not (file_list := path / within / FILE_LIST).is_file():
        raise InputError(f"{path} has no {FILE_LIST}; give the folder that `kpugen generate` wrote")
    text = decode_text(read_limited(file_list, MAX_FILE_LIST_BYTES, "a file list"), file_list)
    stems = dict.fromkeys(re.findall(r"(\w+)\.s?v\b", re.sub(r"(//|#).*", "", text)))
    if len(tops := [stem for stem in stems if (path / f"{stem}.toml").is_file()]) != 1:
        raise InputError(
            f"{file_list} lists {len(tops)} modules with a design file beside them, so the top is not known; "
            "list one TOP.v, and keep its TOP.toml"
        )
    if top_streams(load_design(own := path / f"{tops[0]}.toml")) != top_streams(design):
        raise InputError(f"the Verilog in {path} was generated with other ports than this design's; give {own}")
    return GeneratedFolder(path, tops[0], within), text


def _layout(path: Path) -> tuple[Path, str]:
    """Returns a generated folder and the subfolder of its sources. Either of the two may name a drop-in."""
    folder = path.parent if (path / FILE_LIST).is_file() else path
    is_drop_in = (folder / f"{DROP_IN_TOP}.toml").is_file() and path in (folder, folder / DROP_IN_FOLDER)
    return (folder, DROP_IN_FOLDER) if is_drop_in else (path, "")
