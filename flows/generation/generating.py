"""Writes a design's Verilog into a folder, with the files that describe and test it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...compiler.printing import listing
from ...hw.axi import top_streams
from ...hw.core.chip import ChipParams
from ...hw.designs import DesignSource, load_design
from ...hw.params import UnitParams
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ
from ...hw.technology.tiling import read_macro_set
from ...inputs.errors import InputError
from ...rtl_gen.axi.header import driver_files
from ...toolchain.progress import Progress, quiet
from ..checks import check_clock, make_folder
from ..chips.model_files import open_chip_model
from ..chips.run_plans import Target
from ..constraints import Time, read_budgets, sdc
from ..output_folders import MARK, is_marked, replace_files
from . import DROP_IN_TOP, build_rtl, chip_rtl, host_files, top_name
from .benches import bench_files
from .datasheet import datasheet
from .generated_folders import DROP_IN_FOLDER, FILE_LIST, file_list_text
from .handoff import core_file, memory_list
from .portable_designs import MODEL_ENDING, copied_files, design_files
from .tiling import Tiling, tiling_of


@dataclass(frozen=True)
class GenerateResult:
    """`files` is all that was written; `sources` is the design's Verilog, and `bench` the bench's file list."""

    design: UnitParams
    top: str
    folder: Path
    files: tuple[Path, ...]
    sources: tuple[Path, ...]
    bench: Path | None = None
    tiling: Tiling | None = None


def generate(
    design: DesignSource,
    folder: str | os.PathLike[str],
    *,
    top: str | None = None,
    drop_in: bool = False,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    input_delay: Time = 0,
    output_delay: Time = 0,
    uncertainty: Time = 0,
    bench: bool = True,
    macros: str | Sequence[str] | None = None,
    flip_flops_below: int | None = None,
    progress: Progress = quiet,
) -> GenerateResult:
    """Writes standalone Verilog, `filelist.f`, and the files that describe it.

    Those are an SDC file, a FuseSoC core, a list of memories, a data sheet, a design file, handshake assertions, a
    self-checking `bench`, and a chip's listing and C header.
    The default top name differs between any two designs. Files that kpugen did not write are never replaced.
    With `drop_in`, a chip is laid out for nano-kpu's test bench, and uses its macros. With `macros`, a list of
    sizes such as `256x32`, memories are tiled onto those, or are flip-flops if under `flip_flops_below` bits.
    """
    params = load_design(design)
    check_clock(clock_mhz)
    budgets = read_budgets(clock_mhz, input_delay, output_delay, uncertainty)
    if (given := read_macro_set(macros, flip_flops_below)) and drop_in:
        raise InputError("a drop-in uses nano-kpu's macros, which come in any size; leave --macros out")
    top = _drop_in_top(params, top) if drop_in else top_name(params, top)
    chip = Target(params) if isinstance(params, ChipParams) else None
    compiled = chip and chip.compiled
    target = make_folder(Path(folder))
    rtl = (
        chip_rtl(compiled, top, progress, drop_in=drop_in, macros=given)
        if compiled
        else build_rtl(params, top, progress, macros=given)
    )
    within = DROP_IN_FOLDER if drop_in else ""
    sources = {within + name: text for name, text in rtl.files.items()}
    contents = {
        **sources,
        **({} if drop_in else {f"{top}.core": core_file(rtl, f"{params.kind} {params.size_label}")}),
        f"{top}.sdc": sdc(rtl.top, clock_mhz, budgets),
        f"{top}.memories.json": memory_list(rtl, within),
        f"{top}.md": datasheet(params, rtl, compiled),
        **design_files(params, top, target),
        **bench_files(params, chip, rtl, with_bench=bench and not drop_in),
        **({f"{top}.lst": f"# {MARK}.\n{listing(compiled)}"} if compiled else {}),
        **(host_files(compiled, top) if compiled and compiled.image.params.bus == "axi" else {}),
        within + FILE_LIST: file_list_text(sources),
    }

    def earlier() -> list[Path]:
        """Modules that this top no longer uses would pass for part of it. Another top's files are left alone."""
        listed = _listed(target, target / within / FILE_LIST)
        modules = listed if listed[-1:] == [target / within / rtl.top.file_name] else []
        bench = target / f"{top}_bench"
        extras = (
            bench.with_suffix(".f"),
            bench.with_suffix(".sv"),
            *target.glob(f"{bench.name}.*.mem"),
            *copied_files(target / f"{top}{MODEL_ENDING}"),
        )
        return [*modules, *extras, *(target / name for name in (f"{top}.h", f"{top}.lst", *driver_files(top)))]

    written = replace_files(target, contents, earlier, partial(_is_ours, target))
    bench_list = next((file for file in written if file.name == f"{top}_bench.f"), None)
    return GenerateResult(
        params, top, target, written, written[: len(sources)], bench_list, given and tiling_of(rtl, given)
    )


def _drop_in_top(design: UnitParams, wanted: str | None) -> str:
    if not isinstance(design, ChipParams):
        raise InputError(f"{design.kind} is a unit, and only a chip can be a drop-in; choose nano or nano-lite")
    open_chip_model(design.model).check_drop_in()
    if top_streams(design) != ChipParams().streams:
        raise InputError("a drop-in has nano-kpu's memory port; leave bus, port.bits and port.address_bits as they are")
    if wanted not in (None, DROP_IN_TOP):
        raise InputError(f"a drop-in's top is always {DROP_IN_TOP}; leave the top name out")
    return DROP_IN_TOP


def _listed(folder: Path, file_list: Path) -> list[Path]:
    return [folder / line for line in file_list.read_text(errors="replace").splitlines()] if file_list.is_file() else []


def _is_ours(folder: Path, file: Path) -> bool:
    if not file.is_file():
        return False
    if file.parent != folder and file.parent.suffix == MODEL_ENDING:
        return file in copied_files(file.parent)
    if file.name == FILE_LIST:
        return _lists_one_design(folder, file)
    return is_marked(file)


def _lists_one_design(folder: Path, file_list: Path) -> bool:
    """Whether the file list is as `generate` writes one: a top's modules, and then the top."""
    *modules, top = _listed(folder, file_list) or [folder]
    return all(module.name.startswith(f"{top.stem}_") for module in modules) and all(
        file.parent == file_list.parent and file.suffix == ".v" and (_is_ours(folder, file) or not file.exists())
        for file in (*modules, top)
    )
