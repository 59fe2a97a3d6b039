"""The files that bring generated Verilog into another flow: constraints, a FuseSoC core and a list of memories."""

import json
from dataclasses import asdict, dataclass
from typing import Literal

from ...hw.rtl import Rtl
from ..hierarchy import instances_of
from ..output_folders import MARK

MEMORY_LIST_FORMAT_VERSION = 1

_CORE = """\
CAPI=2:
# {mark}. Set the flag own_memories to leave the memories' models out, and supply your own.
name: "kpugen:generated:{top}:0"
description: "{description}"

filesets:
{filesets}
targets:
  default: &default
    filesets: [{used}]
    toplevel: "{top}"
  lint:
    <<: *default
    flow: lint
    flow_options:
      tool: verilator
      verilator_options: [-Wall]
  synth:
    <<: *default
    filesets_append: [constraints]
"""


@dataclass(frozen=True)
class MemoryEntry:
    """One wrapper module, and the paths of its instances from the top."""

    module: str
    kind: Literal["sram", "byte_sram"]
    depth: int
    width: int
    ports: int
    instances: tuple[str, ...]


def core_file(rtl: Rtl, description: str) -> str:
    memories = [module.file_name for module in rtl.modules if module.macro_bits]
    filesets = {
        "memories": (memories, "verilogSource-2005"),
        "logic": ([name for name in rtl.files if name not in memories], "verilogSource-2005"),
        "constraints": ([f"{rtl.top.name}.sdc"], "SDC"),
    }
    text = "".join(
        f"  {name}:\n    file_type: {kind}\n    files:\n" + "".join(f"      - {file}\n" for file in files)
        for name, (files, kind) in filesets.items()
        if files
    )
    used = '"!own_memories? (memories)", logic' if memories else "logic"
    return _CORE.format(mark=MARK, top=rtl.top.name, description=description, filesets=text, used=used)


def memories(rtl: Rtl) -> list[MemoryEntry]:
    places, entries = instances_of(rtl), []
    for module in (module for module in rtl.modules if module.macro_bits):
        kind = "byte_sram" if "wstrb" in (port.name for port in module.ports) else "sram"
        paths = tuple(".".join(place) for place, name in places.items() if name == module.name)
        entries.append(
            MemoryEntry(module.name, kind, module.macro_depth, module.macro_width, module.macro_ports, paths)
        )
    return entries


def memory_list(rtl: Rtl, within: str) -> str:
    """Returns the list of memories as JSON. `within` is the subfolder that holds the sources."""
    by_name = {module.name: module for module in rtl.modules}
    entries = [asdict(entry) | {"file": within + by_name[entry.module].file_name} for entry in memories(rtl)]
    return (
        json.dumps({"format_version": MEMORY_LIST_FORMAT_VERSION, "note": MARK, "memories": entries}, indent=1) + "\n"
    )
