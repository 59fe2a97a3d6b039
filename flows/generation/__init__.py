"""From a design to its Verilog, which is cached. `generating` writes that into a folder."""

import gc
from collections.abc import Callable
from typing import Any

from ...compiler.pipeline import Compiled
from ...hw.axi import top_streams
from ...hw.core.build import Build
from ...hw.core.chip import DENSE_FIELDS, ChipParams
from ...hw.designs import design_words
from ...hw.params import Arithmetic, UnitParams
from ...hw.rtl import Rtl
from ...hw.streams import Bus
from ...hw.technology.tiling import MacroSet
from ...rtl_gen.axi.header import c_header, driver_files
from ...rtl_gen.verilog.names import check_top_name
from ...toolchain.cache import cached, digest, source_digest
from ...toolchain.progress import Progress, quiet
from ..chips.model_files import compile_design, open_chip_model

DROP_IN_TOP = "msh_chip_top"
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


def host_files(compiled: Compiled, top: str) -> dict[str, str]:
    """Returns an AXI chip's C header and, if its sequences' state can lie in memory, the chat driver."""
    image, network = compiled.image, compiled.image.network
    limits = {"vocabulary": network.vocabulary, "max_positions": network.max_positions}
    layout = {"The model's words, and the most positions of a sequence on this chip.": limits, **image.host_layout()}
    header = c_header(top, image.params.port_address_bits, layout)
    return {f"{top}.h": header, **(driver_files(top) if image.has_contexts else {})}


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
    return design.model_dump(exclude={"model", "dense_calibration", *unsaid}), open_chip_model(design.model).identity()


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
    """Returns a compiled chip's Verilog. `arithmetic` overrides the design's own form."""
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
