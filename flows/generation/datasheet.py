"""A design's data sheet, in Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ...compiler.pipeline import Compiled
from ...hw.axi import data_offsets, packed, top_streams
from ...hw.core.chip import ChipParams
from ...hw.core.instructions import ROW, Engine
from ...hw.core.registers import OFFSETS, REGISTERS
from ...hw.formats.blocks import ceil_div, round_up
from ...hw.formats.weights import CODE_BITS
from ...hw.params import UnitParams
from ...hw.rtl import Rtl
from ...hw.streams import Stream
from ...inputs.messages import show
from ..output_folders import MARK
from .formulas import function_section
from .handoff import memories


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def parameter_table(design: UnitParams, value_heading: str = "value") -> str:
    return preset_table({value_heading: design})


def preset_table(designs: Mapping[str, UnitParams]) -> str:
    """The parameters of designs of one kind, side by side."""
    kind = type(next(iter(designs.values())))
    rows = (
        (
            f"`{kind.key_of(key)}`",
            *(
                re.sub(r"[^\w ./+-]", r"\\\g<0>", " ".join(show(getattr(each, key)).split()))
                for each in designs.values()
            ),
            kind.allowed(key),
            field.description,
        )
        for key, field in kind.model_fields.items()
    )
    return markdown_table(("parameter", *designs, "allowed", "meaning"), rows)


def port_table(design: UnitParams) -> str:
    rows: list[tuple[object, ...]] = [("`clk`", "in", 1, "", "rising edge")]
    if isinstance(design, ChipParams):
        rows.append(("`rst_n`", "in", 1, "", "synchronous, active low; hold it for 16 cycles"))
        rows += [("`irq`", "out", 1, "", "high while an enabled interrupt is pending")] * (design.bus == "axi")
    else:
        name, level = ("rst_n", "low") if design.streams[0].bus == "axi" else ("rst", "high")
        rows.append((f"`{name}`", "in", 1, "", f"synchronous, active {level}; one cycle is enough"))
    packed_streams: dict[Stream, Stream] = {packed(stream): stream for stream in design.streams if stream.bus == "axi"}
    for stream in top_streams(design):
        names, back = stream.port_names, "out" if stream.direction == "in" else "in"
        rows.append((f"`{names['valid']}`, `{names['ready']}`", f"{stream.direction}, {back}", 1, "", "handshake"))
        inner = packed_streams.get(stream)
        offsets = data_offsets(inner) if inner else {}
        for field in (inner or stream).fields:
            if (low := offsets.get(field.name)) is None:
                port, meaning = names[field.name], field.meaning
            else:
                port, meaning = f"{names['data']}[{low + field.width - 1}:{low}]", f"`{field.name}`: {field.meaning}"
            layout = " × ".join([*map(str, field.shape), f"{'s' if field.signed else 'u'}{field.bits}"])
            rows.append((f"`{port}`", stream.direction, field.width, layout, meaning))
    return markdown_table(("port", "direction", "bits", "layout", "meaning"), rows)


def register_table() -> str:
    rows = []
    for name, register in REGISTERS.items():
        flags = ", ".join(f"{flag.bit_length() - 1} `{str(flag.name).lower()}`" for flag in register.flags or ())
        meaning = f"{register.meaning}. Bits: {flags}" if flags else register.meaning
        rows.append((f"0x{OFFSETS[name]:02X}", f"`{name}`", register.words, register.access, meaning))
    return markdown_table(("offset", "register", "words", "access", "meaning"), rows)


def built_table(compiled: Compiled) -> str:
    """A chip's parameters as the compiler settled them for its model, beside those that were asked for."""
    design, build, placement = compiled.image.params, compiled.build, compiled.placement
    word_bytes = build.mac.rows * build.mac.cols * CODE_BITS // 8
    kept = {"small tensors": placement.keeps_small_tensors, "state": placement.keeps_state}
    kept["cache"] = placement.keeps_cache
    built: dict[str, object] = {
        "state_kept_kib": " + ".join(name for name, is_kept in kept.items() if is_kept) or 0,
        "mac_queue": min(design.mac_queue, build.queue_depths[Engine.MATRIX] - 2),
        "vector_lanes": build.vector_lanes,
        "vector_bits": build.vector_bits,
        "cache_bits": design.stored_cache_bits,
        "cache_positions": compiled.image.network.max_positions,
        "cache_window": round_up(design.cache_window, ROW),
        "weights_kept_kib": ceil_div(build.kept_words * word_bytes, 1024),
        "weights_prefetch_kib": ceil_div(build.ring_words * word_bytes, 1024),
    }
    for name, unit in (("kda", build.kda), ("attnres", build.attnres)):
        own = (field for field in ChipParams.model_fields if field.startswith(f"{name}_"))
        built |= {f"{name}_lanes": unit.lanes} if unit else dict.fromkeys(own, "no unit")
    return preset_table({"built": design.model_copy(update=built), "asked for": design})


def datasheet(design: UnitParams, rtl: Rtl, compiled: Compiled | None = None) -> str:
    macros = [
        (f"`{each.module}`", each.kind, each.ports, each.depth, each.width, len(each.instances))
        for each in memories(rtl)
    ]
    has_registers = isinstance(design, ChipParams) and design.bus == "axi"
    sections = [
        f"# {rtl.top.name}",
        f"{type(design).__doc__} {MARK}.",
        *function_section(design),
        "## Parameters",
        built_table(compiled) if compiled else parameter_table(design),
        "## Ports",
        "A beat moves on a clock edge at which valid and ready are both high. Once valid is high, hold it and the "
        "payload until then. Ready may depend on the other streams within the same cycle. While valid is low, "
        "an output's payload may be X or stale.",
        "In a layout, `s` is signed and `u` unsigned. Element 0 is in the lowest bits, and the last axis varies "
        "fastest. A mantissa is worth `mantissa * 2^exponent`; a fraction of n bits is worth `code / 2^n`, "
        "except that its largest code stands for 1.",
        port_table(design),
        *(["## Registers", register_table()] if has_registers else []),
        "## Timing",
        markdown_table(("without stalls", "cycles"), design.timing.items())
        if design.timing
        else f"It follows from the programs in `{rtl.top.name}.lst`; `kpugen run` measures it.",
        "## Memory macros",
        "Their Verilog is a simulation model. Replace each with a macro that has the same ports. `rdata` comes a cycle "
        "after `re`, and holds until the next read. With two ports, reading a word that is being written gives the old "
        "value. With one, `we` and `re` are never high together. A `wstrb` marks the bytes to write."
        if macros
        else "None.",
        *(
            [markdown_table(("module", "kind", "ports", "words", "bits per word", "instances"), macros)]
            if macros
            else []
        ),
    ]
    return "\n\n".join(sections) + "\n"
