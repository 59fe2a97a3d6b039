"""Nangate45 or a user's cell library, and the cells in it that the flow may use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from ...hw.technology.cells import NANGATE45, Technology
from ...inputs.errors import InputError
from ...inputs.messages import show
from ...toolchain.cache import cached_folder, digest, file_digest, source_digest
from ...toolchain.programs import NANGATE45_LIBERTY
from ...toolchain.progress import Progress, quiet
from .full_adders import adder_outputs
from .liberty.cells import Cell, Liberty, describe, read_liberty
from .liberty.files import LibertyPath, liberty_files, merged_library, read_texts
from .liberty.functions import names_in, truth_table
from .liberty.syntax import Group

BUFFER_SIZES = 3
_NANGATE45_BUFFER_FF = 0.974659


@dataclass(frozen=True)
class CellLibrary:
    """`tools` names it and its version, as a result lists them."""

    path: Path
    technology: Technology
    tools: dict[str, str]

    @property
    def liberty(self) -> Liberty:
        return read_liberty(self.path)


def open_library(liberty: LibertyPath = None, progress: Progress = quiet, dont_use: Sequence[str] = ()) -> CellLibrary:
    """Any library but plain Nangate45 is copied into one file, which has only the cells that the flow may use."""
    files, patterns = liberty_files(liberty), sorted({dont_use} if isinstance(dont_use, str) else set(dont_use))
    if not files:
        found = NANGATE45_LIBERTY.get(progress)
        if not patterns:
            return CellLibrary(found.path, NANGATE45, {found.name: found.version})
        files = [found.path]
    texts = read_texts(files)
    version = digest(sorted(texts.values()), patterns)

    def write(folder: Path) -> None:
        progress("reading the cell library, once")
        library = merged_library(texts)
        kept = _usable_cells(describe(library, files[0]), patterns)
        library.body = [
            each for each in library.body if not (isinstance(each, Group) and each.kind == "cell") or each.name in kept
        ]
        (folder / "cells.lib").write_text(library.text())

    key = digest(version, file_digest(__file__), source_digest("flows/synthesis/liberty"))
    copy = read_liberty(cached_folder("liberty", key, write) / "cells.lib")
    return CellLibrary(copy.path, _technology(copy), {"liberty": f"{copy.name} {version[:12]}"})


def _usable_cells(liberty: Liberty, patterns: Sequence[str]) -> set[str]:
    """Plain logic, and the smallest plain flip-flop."""
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in liberty.cells):
            example = next(iter(liberty.cells), "NAND2_X1")
            raise InputError(
                f"no cell of {liberty.name} matches {show(pattern)!r}; "
                f"give a whole name, such as {example}, with * for any part of it"
            )
    allowed = [
        cell
        for cell in _by_area(liberty)
        if not (cell.is_special or any(fnmatchcase(cell.name, pattern) for pattern in patterns))
    ]
    logic, flip_flops = list(filter(_is_logic, allowed)), list(filter(_is_plain_flip_flop, allowed))
    needed = {
        "buffer": any(cell.is_buffer for cell in logic),
        "plain rising-edge flip-flop": bool(flip_flops),
        "inverter": any(_is_gate(cell, 1, (0b01,)) for cell in logic),
        "two-input AND, OR, NAND or NOR gate": any(
            _is_gate(cell, 2, (0b1000, 0b1110, 0b0111, 0b0001)) for cell in logic
        ),
    }
    for what, is_there in needed.items():
        if not is_there:
            fix = "exclude fewer cells" if patterns else "give all of the library's files, or their folder"
            raise InputError(f"{liberty.name} has no {what} with an area that may be used; {fix}")
    return {cell.name for cell in (*logic, flip_flops[0])}


def _by_area(liberty: Liberty) -> list[Cell]:
    cells = (cell for cell in liberty.cells.values() if (cell.area_um2 or 0) > 0)
    return sorted(cells, key=lambda cell: (cell.area_um2, len(cell.outputs), cell.name))


def _is_logic(cell: Cell) -> bool:
    functions = cell.functions.values()
    return bool(functions) and not cell.storage and all(set() < names_in(each) <= {*cell.inputs} for each in functions)


def _is_gate(cell: Cell, inputs: int, tables: tuple[int, ...]) -> bool:
    functions = list(cell.functions.values())
    return len(cell.inputs) == inputs and len(functions) == 1 and truth_table(functions[0], cell.inputs) in tables


def _is_plain_flip_flop(cell: Cell) -> bool:
    """It may have a clear or a preset, which is then tied off, but no enable or scan input."""
    if not (cell.storage and cell.outputs and len(names_in(cell.storage.next_state)) == 1):
        return False
    return {*cell.inputs} == {cell.clock_pin, cell.data_pin, *cell.idle_levels}


def _technology(liberty: Liberty) -> Technology:
    """The smallest cells that do each job."""
    cells, buffers = _by_area(liberty), list[Cell]()
    for cell in cells:
        if cell.is_buffer and all(cell.drive_strength > 1.2 * weaker.drive_strength for weaker in buffers):
            buffers.append(cell)
    # Loads are in proportion to the weakest buffer's input, as they are in Nangate45.
    scale = buffers[0].input_load_ff[buffers[0].inputs[0]] / _NANGATE45_BUFFER_FF or 1.0
    return replace(
        NANGATE45,
        name=liberty.name,
        full_adder=next((cell.name for cell in cells if adder_outputs(cell)), ""),
        full_adder_gates=(),
        flip_flop=next(cell.name for cell in cells if cell.storage),
        input_driver=buffers[0].name,
        buffers=tuple(cell.name for cell in buffers[:BUFFER_SIZES]),
        **{
            name: round(scale * getattr(NANGATE45, name), 3)
            for name in ("output_load_ff", "unit_load_ff", "wire_load_per_pin_ff")
        },
    )
