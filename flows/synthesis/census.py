"""Which cells a design maps to, without timing it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ...hw.rtl import Rtl
from ...hw.technology.mapping import RecipeName
from ...toolchain.cache import cached, digest, source_digest
from ...toolchain.programs import YOSYS
from ...toolchain.progress import Progress, quiet
from ..hierarchy import block_name
from .buffering import buffer_design
from .libraries import CellLibrary
from .mapping import map_design
from .recipes import RECIPES


@dataclass(frozen=True)
class Census:
    """What each module holds: library cells, and other modules. The top is last, and a macro has only its bits."""

    modules: dict[str, dict[str, int]]
    macro_bits: dict[str, int]

    def cells(self) -> Iterator[tuple[tuple[str, ...], Counter[str]]]:
        """The cells of all instances of a module in one place, with the labels from the top down to it."""
        for labels, name, instances in self._walk():
            own = self.modules.get(name, {}).items()
            kept = {kind: count * instances for kind, count in own if kind not in self.modules | self.macro_bits}
            yield labels, Counter(kept)

    @property
    def all_macro_bits(self) -> int:
        return sum(self.macro_bits.get(name, 0) * instances for _, name, instances in self._walk())

    def _walk(self) -> Iterator[tuple[tuple[str, ...], str, int]]:
        top = list(self.modules)[-1]
        waiting: list[tuple[tuple[str, ...], str, int]] = [((top,), top, 1)]
        while waiting:
            labels, name, instances = waiting.pop()
            yield labels, name, instances
            for child, count in self.modules.get(name, {}).items():
                if child in self.modules or child in self.macro_bits:
                    waiting.append(((*labels, block_name(child, top)), child, instances * count))


def take_census(rtl: Rtl, recipe_name: RecipeName, library: CellLibrary, progress: Progress = quiet) -> Census:
    """The cells are those whose area `synthesize` reports."""
    recipe, yosys = RECIPES[recipe_name], YOSYS.get(progress)

    def run() -> Census:
        netlist = map_design(rtl, recipe, library.technology, yosys, library.liberty, progress)
        if recipe.counts_buffers:
            buffer_design(netlist, library.liberty, library.technology)
        macros = {module.name: module.macro_bits for module in rtl.modules if module.macro_bits}
        logic = (module for name, module in netlist.items() if name not in macros)
        return Census({module.name: Counter(gate.kind for gate in module.gates) for module in logic}, macros)

    tools = yosys.version, library.tools, repr(library.technology)
    return cached("census", digest(rtl.files, repr(recipe), tools, source_digest("flows/synthesis")), Census, run)
