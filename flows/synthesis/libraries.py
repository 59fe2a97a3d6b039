"""Nangate45, or a user's cell library made to look like it to the rest of the flow."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from ...hw.technology.cells import NANGATE45, Technology
from ...inputs.errors import InputError
from ...toolchain.cache import cached_folder, digest, file_digest
from ...toolchain.programs import NANGATE45_LIBERTY
from ...toolchain.progress import Progress, quiet
from ..model_files import read_limited
from .liberty import Liberty, read_liberty, rename_pins
from .recipes import RECIPES, RecipeName
from .truth_tables import BUFFER, FULL_ADDER, truth_table, truth_tables

MAX_LIBERTY_BYTES = 1 << 29
LibertyPath = str | os.PathLike[str] | None


@dataclass(frozen=True)
class CellLibrary:
    """`tools` names it and its version, as a result lists them."""

    path: Path
    technology: Technology
    tools: dict[str, str]

    @property
    def liberty(self) -> Liberty:
        return read_liberty(self.path)

    def check_recipe(self, recipe: RecipeName) -> None:
        if RECIPES[recipe].before_full_adders and not self.technology.full_adder:
            raise InputError(
                f"{self.technology.name} has no full adder, which the {recipe} recipe needs; choose baseline or speed"
            )


def open_library(file: LibertyPath = None, progress: Progress = quiet) -> CellLibrary:
    """The flow places buffers, flip-flops and full adders itself, so it works on a copy with their pins renamed."""
    if file is None:
        found = NANGATE45_LIBERTY.get(progress)
        return CellLibrary(found.path, NANGATE45, {found.name: found.version})
    path = Path(file)
    text = _read(path)
    key = digest(text, file_digest(__file__))
    original = cached_folder("liberty", key, lambda folder: _write(folder, text)) / "cells.lib"
    technology, pins = _placed_cells(read_liberty(original), path)
    renamed = cached_folder("liberty", f"{key}-renamed", lambda folder: _write(folder, rename_pins(text, pins)))
    return CellLibrary(renamed / "cells.lib", technology, {"liberty": f"{technology.name} {digest(text)[:12]}"})


def _write(folder: Path, text: str) -> None:
    (folder / "cells.lib").write_text(text)


def _read(path: Path) -> str:
    # Only comments hold anything but ASCII.
    data = read_limited(path, MAX_LIBERTY_BYTES, "a Liberty file")
    text = data.decode("ascii", "ignore").replace("\r\n", "\n")
    if not re.search(r"^\s*library\s*\(", text, re.M):
        raise InputError(f"{path} holds no library group; give a Liberty (.lib) file as plain text")
    return text


def _placed_cells(liberty: Liberty, path: Path) -> tuple[Technology, dict[str, dict[str, str]]]:
    """The smallest cells that do each job, and the new names of their pins."""
    cells = sorted((cell for cell in liberty.cells.values() if cell.area_um2), key=lambda cell: cell.area_um2 or 0)
    usable = [cell for cell in cells if not cell.is_special]
    buffers = {cell.area_um2: cell for cell in reversed(usable) if truth_tables(cell) == BUFFER}
    flip_flops = [cell for cell in usable if cell.clock_pin in cell.input_load_ff and len(cell.input_load_ff) == 2]
    for found, what in ((buffers, "buffer"), (flip_flops, "plain rising-edge flip-flop")):
        if not found:
            raise InputError(f"{path} has no {what} with an area; give a library with all the standard cells")
    sizes = list(buffers.values())[::-1][:3]
    pins = {cell.name: {next(iter(cell.input_load_ff)): "A", cell.outputs[0]: "Z"} for cell in sizes}
    flip_flop = flip_flops[0]
    pins[flip_flop.name] = {pin: "CK" if pin == flip_flop.clock_pin else "D" for pin in flip_flop.input_load_ff}
    pins[flip_flop.name][flip_flop.outputs[0]] = "Q"
    adder = next((cell for cell in usable if truth_tables(cell) == FULL_ADDER), None)
    if adder:
        outputs = sorted(adder.outputs, key=lambda pin: truth_table(adder, pin) or 0)
        pins[adder.name] = dict(zip((*adder.input_load_ff, *outputs), ("A", "B", "CI", "S", "CO"), strict=True))
    # Loads are in proportion to the weakest buffer's input, as they are in Nangate45.
    scale = next(iter(sizes[0].input_load_ff.values())) or 1.0
    technology = replace(
        NANGATE45,
        name=liberty.name,
        full_adder=adder.name if adder else "",
        full_adder_gates=(),
        flip_flop=flip_flop.name,
        input_driver=sizes[0].name,
        buffers=tuple(cell.name for cell in sizes),
        **{
            name: round(scale * getattr(NANGATE45, name), 3)
            for name in ("output_load_ff", "unit_load_ff", "wire_load_per_pin_ff")
        },
    )
    return technology, pins
