"""From a design to a folder of Verilog."""

import gc
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ...compiler.pipeline import Compiled
from ...compiler.printing import listing
from ...hw.axi import top_streams
from ...hw.core.build import Build
from ...hw.core.chip import DENSE_FIELDS, ChipParams
from ...hw.designs import DesignSource, design_words, load_design
from ...hw.params import Arithmetic, UnitParams
from ...hw.rtl import Rtl
from ...hw.streams import Bus
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ
from ...hw.technology.tiling import MacroSet, read_macro_set
from ...inputs.errors import InputError
from ...rtl_gen.axi.header import c_header, driver_files
from ...rtl_gen.verilog.names import check_top_name
from ...toolchain.cache import cached, digest, source_digest
from ...toolchain.progress import Progress, quiet
from ..checks import check_clock, make_folder
from ..chips.model_files import compile_design, open_model
from ..chips.run_plans import Target
from ..constraints import Time, read_budgets, sdc
from ..output_folders import MARK, is_marked, replace_files
from .datasheet import datasheet
from .handoff import core_file, memory_list
from .portable_designs import MODEL_ENDING, copied_files, design_files
from .tiling import Tiling, tiling_of

FILE_LIST = "filelist.f"
DROP_IN_TOP, DROP_IN_FOLDER = "msh_chip_top", "rtl/"
# Choices that are left out of a default top name while they have their default, so that such names stay the same.
_LATER_CHOICES = (
    "bus",
    "pipeline",
    "arithmetic",
    "registered_ports",
    "memories_ports",
    "mac_batch",
    "step_tokens",
    "step_sequences",
    *DENSE_FIELDS,
)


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
    from .benches import bench_files  # slow to import, and `run` needs this module without it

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
        within + FILE_LIST: "".join(f"{name}\n" for name in sources),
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


def host_files(compiled: Compiled, top: str) -> dict[str, str]:
    """A chat goes on from state in memory, so only a chip that has it there gets the driver."""
    image, network = compiled.image, compiled.image.network
    limits = {"vocabulary": network.vocabulary, "max_positions": network.max_positions}
    layout = {"The model's words, and the most positions of a sequence on this chip.": limits, **image.host_layout()}
    header = c_header(top, image.params.port_address_bits, layout)
    return {f"{top}.h": header, **(driver_files(top) if image.has_contexts else {})}


def _drop_in_top(design: UnitParams, wanted: str | None) -> str:
    if not isinstance(design, ChipParams):
        raise InputError(f"{design.kind} is a unit, and only a chip can be a drop-in; choose nano or nano-lite")
    open_model(design.model).check_drop_in()
    if top_streams(design) != ChipParams().streams:
        raise InputError("a drop-in has nano-kpu's memory port; leave bus, port.bits and port.address_bits as they are")
    if wanted not in (None, DROP_IN_TOP):
        raise InputError(f"a drop-in's top is always {DROP_IN_TOP}; leave the top name out")
    return DROP_IN_TOP


def top_name(design: UnitParams, wanted: str | None) -> str:
    if wanted is None:
        return f"{design.kind}_{design.size_label}_{digest(*_identity(design))[:6]}"
    ports = (port for stream in top_streams(design) for port in stream.port_names.values())
    check_top_name(wanted, ["clk", "rst", "rst_n", "irq", *ports])
    return wanted


def _identity(design: UnitParams) -> tuple[object, ...]:
    """All that decides a design's Verilog. A model counts by its shape, wherever its file is."""
    fields = type(design).model_fields
    unsaid = {name for name in _LATER_CHOICES if name in fields and getattr(design, name) == fields[name].default}
    if not isinstance(design, ChipParams):
        return (design.model_dump(exclude=unsaid),)
    return design.model_dump(exclude={"model", "dense_calibration", *unsaid}), open_model(design.model).identity()


def build_rtl(
    design: UnitParams,
    top: str | None = None,
    progress: Progress = quiet,
    *,
    drop_in: bool = False,
    macros: MacroSet | None = None,
) -> Rtl:
    """Without `top`, modules are named for the kind alone, so that other sizes can share their mapped gates."""
    if isinstance(design, ChipParams):
        return chip_rtl(compile_design(design), top, progress, drop_in=drop_in, macros=macros)

    def unit() -> Any:
        from ...rtl_gen.units import build_unit

        progress(f"generating {' '.join(design_words(design))}")
        return build_unit(design)

    identity, arithmetic = (design.kind, *_identity(design)), design.choices["arithmetic"]
    return _exported(unit, identity, top or design.kind, arithmetic, drop_in=drop_in, macros=macros)


def chip_rtl(
    compiled: Compiled,
    top: str | None = None,
    progress: Progress = quiet,
    *,
    drop_in: bool = False,
    arithmetic: Arithmetic | None = None,
    macros: MacroSet | None = None,
) -> Rtl:
    """`arithmetic` takes the place of the design's own."""
    design = compiled.image.params
    form, name = arithmetic or design.arithmetic, top or design.kind
    return core_rtl(compiled.build, design.bus, form, name, progress, drop_in=drop_in, macros=macros)


def core_rtl(
    build: Build,
    bus: Bus = "native",
    arithmetic: Arithmetic = "plain",
    top: str = "core",
    progress: Progress = quiet,
    *,
    drop_in: bool = False,
    macros: MacroSet | None = None,
) -> Rtl:
    def core() -> Any:
        from ...rtl_gen.core.top import build_core

        progress("generating chip")
        return build_core(build, bus)

    return _exported(core, (repr(build), bus), top, arithmetic, drop_in=drop_in, macros=macros)


def _exported(
    block: Callable[[], Any],
    identity: tuple[object, ...],
    top: str,
    arithmetic: Arithmetic,
    *,
    drop_in: bool,
    macros: MacroSet | None,
) -> Rtl:
    def make() -> Rtl:
        # Amaranth is slow to import, and neither a refusal nor a cached design needs it.
        from ...rtl_gen.verilog.export import export

        rtl = export(block(), top, drop_in=drop_in, arithmetic=arithmetic, macros=macros)
        gc.collect()  # a large array leaves a gigabyte of Amaranth's cyclic garbage, and the tools need the room
        return rtl

    key = digest(*identity, top, arithmetic, drop_in, repr(macros), source_digest("hw", "rtl_gen"))
    return cached("rtl", key, Rtl, make)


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
