"""Reads back a folder that `generate` wrote, which its user may have edited since."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ...hw.axi import top_streams
from ...hw.designs import DesignSource, load_design
from ...hw.params import UnitParams
from ...hw.rtl import Rtl
from ...inputs.errors import InputError
from ...inputs.files import decode_text, read_limited
from ..output_folders import is_marked
from . import FILE_LIST

MAX_FILE_LIST_BYTES = 1 << 20


@dataclass(frozen=True)
class GeneratedFolder:
    path: Path
    top: str

    @property
    def file_list(self) -> Path:
        return self.path / FILE_LIST

    def changed_files(self, rtl: Rtl) -> tuple[Path, ...]:
        """Those that are not as they would be generated now, the file list among them."""
        expected = {**rtl.files, FILE_LIST: "".join(f"{name}\n" for name in rtl.files)}
        files = ((self.path / name, text) for name, text in expected.items())
        return tuple(file for file, text in files if not file.is_file() or file.read_text(errors="replace") != text)


def folder_of(design: DesignSource) -> GeneratedFolder | None:
    """The folder that a design file was generated into, if its Verilog is still beside it."""
    if not isinstance(design, str | os.PathLike) or (file := Path(design)).suffix != ".toml" or not is_marked(file):
        return None
    return GeneratedFolder(file.parent.absolute(), file.stem) if file.with_suffix(".v").is_file() else None


def open_folder(path: Path, design: UnitParams) -> tuple[GeneratedFolder, str]:
    """Also returns its file list, as text. The top is the listed module that has a design file beside it."""
    if not (path / FILE_LIST).is_file():
        raise InputError(f"{path} has no {FILE_LIST}; give the folder that `kpugen generate` wrote")
    text = decode_text(read_limited(path / FILE_LIST, MAX_FILE_LIST_BYTES, "a file list"), path / FILE_LIST)
    stems = dict.fromkeys(re.findall(r"(\w+)\.s?v\b", re.sub(r"(//|#).*", "", text)))
    if len(tops := [stem for stem in stems if (path / f"{stem}.toml").is_file()]) != 1:
        raise InputError(
            f"{path / FILE_LIST} lists {len(tops)} modules with a design file beside them, so the top is not known; "
            "list one TOP.v, and keep its TOP.toml"
        )
    if top_streams(load_design(own := path / f"{tops[0]}.toml")) != top_streams(design):
        raise InputError(f"the Verilog in {path} was generated with other ports than this design's; verify {own}")
    return GeneratedFolder(path.absolute(), tops[0]), text
