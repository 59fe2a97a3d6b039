"""A user's Liberty files, plain or gzipped, as one library."""

import gzip
import io
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from ....inputs.errors import InputError
from ....inputs.files import read_limited
from .cells import unit, voltage_v
from .syntax import Group, parse_libraries
from .tables import is_template

MAX_LIBERTY_BYTES, MAX_FILES = 1 << 29, 256
_ENDINGS, _GZIP_MAGIC = (".lib", ".lib.gz"), b"\x1f\x8b"

LibertyPath = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None


def given_paths(liberty: LibertyPath) -> tuple[Path, ...]:
    return (Path(liberty),) if isinstance(liberty, str | os.PathLike) else tuple(map(Path, liberty or ()))


def liberty_files(liberty: LibertyPath) -> list[Path]:
    """The files that were given, and those directly in the folders that were."""
    files = []
    for path in given_paths(liberty):
        found = [path]
        if path.is_dir():
            found = sorted(each for each in path.glob("[!.]*") if each.name.lower().endswith(_ENDINGS))
        if not found:
            raise InputError(f"{path} holds no .lib or .lib.gz file; give the folder that has them")
        files += found
    if len(files) > MAX_FILES:
        raise InputError(f"{len(files)} Liberty files are more than {MAX_FILES}; give those of one corner")
    return files


def read_texts(files: Sequence[Path]) -> dict[Path, str]:
    """A file with the same text as an earlier one is left out."""
    texts: dict[Path, str] = {}
    for file in files:
        if (text := _read_text(file)) not in texts.values():
            texts[file] = text
        if sum(map(len, texts.values())) > MAX_LIBERTY_BYTES:
            raise InputError(f"with {file}, the library is over {MAX_LIBERTY_BYTES:,} bytes; give one corner's files")
    return texts


def _read_text(file: Path) -> str:
    data = read_limited(file, MAX_LIBERTY_BYTES, "a Liberty file")
    if data.startswith(_GZIP_MAGIC):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_LIBERTY_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise InputError(f"{file} is a damaged gzip file; copy it again") from None
    # Only comments hold anything but ASCII.
    return data.decode("ascii", "ignore").replace("\r\n", "\n")


def merged_library(texts: Mapping[Path, str]) -> Group:
    """The first library's header, with the templates and cells of all. They must be of one corner."""
    parts = [(file, library) for file, text in texts.items() for library in parse_libraries(text, file)]
    (first_file, first), templates = parts[0], dict[tuple[str, str], Group]()
    header = [each for each in first.body if not (isinstance(each, Group) and _is_merged(each))]
    cells: dict[str, tuple[Path, Group]] = {}
    for number, (file, library) in enumerate(parts):
        for name, value in _corner(library).items():
            if value != _corner(first)[name]:
                raise InputError(f"{first_file} and {file} differ in {name}; give the files of one library's corner")
        for template in filter(is_template, library.groups()):
            if templates.setdefault((template.kind, template.name), template) != template:
                _rename(template, f"{template.name}_{number}", library)
                templates[template.kind, template.name] = template
        for cell in library.groups("cell"):
            if cell.name in cells:
                earlier = cells[cell.name][0]
                raise InputError(f"{cell.name} is in both {earlier} and {file}; give one corner's files, once each")
            cells[cell.name] = file, cell
    name = os.path.commonprefix([library.name for _, library in parts]).rstrip("_-.")  # noqa: RUF071  # not paths
    body = [*header, *templates.values(), *(cell for _, cell in cells.values())]
    return Group("library", f'"{name or first.name or "cells"}"', body)


def _is_merged(group: Group) -> bool:
    """A driver waveform is dropped, since it uses a template and nothing here uses it."""
    return is_template(group) or group.kind in ("cell", "normalized_driver_waveform")


def _corner(library: Group) -> dict[str, float | None]:
    return {
        "time_unit": unit(library, "time_unit", "n", "s"),
        "capacitive_load_unit": unit(library, "capacitive_load_unit", "f", "f"),
        "leakage_power_unit": unit(library, "leakage_power_unit", "n", "w"),
        "voltage_unit": unit(library, "voltage_unit", "", "v"),
        "nom_voltage": voltage_v(library),
        "nom_temperature": library.number("nom_temperature"),
    }


def _rename(template: Group, name: str, library: Group) -> None:
    """Files may give one name to different templates."""
    is_for_power = template.kind == "power_lut_template"
    for pin in (pin for cell in library.groups("cell") for pin in cell.groups("pin")):
        for group in pin.groups("internal_power" if is_for_power else "timing"):
            for table in group.groups():
                if table.name == template.name:
                    table.arguments = name
    template.arguments = name
