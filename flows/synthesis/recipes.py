"""The Yosys and ABC scripts that map one module."""

from dataclasses import dataclass, replace

from ...hw.technology.mapping import EffortName, RecipeName

_READ = ("proc", "flatten", "opt_expr", "opt_clean", "memory -nomap")
_SKLANSKY = ("opt -full", "wreduce", "alumacc", "techmap -map +/choices/sklansky.v -map +/techmap.v", "opt -fast")


@dataclass(frozen=True)
class Recipe:
    """Yosys's steps up to flip-flop mapping, and ABC's after it.

    If there are steps `before_full_adders`, they run first, and the full adders that they expose become cells.
    With several ABC scripts, each module keeps the smallest result.
    """

    yosys: tuple[str, ...]
    abc_scripts: tuple[str, ...]
    before_full_adders: tuple[str, ...] = ()
    counts_buffers: bool = True


RECIPES: dict[RecipeName, Recipe] = {
    # Carry chains stay with ABC: it cannot see through full-adder cells, so it could never shorten them.
    "area": Recipe(
        before_full_adders=(*_READ, "simplemap t:$xor t:$and t:$or", "opt_expr -fine", "opt_clean"),
        yosys=("opt -full", "wreduce", "alumacc", "techmap", "opt -fast"),
        # `&nf` finds the six-input cells that select partial products; `amap` is better at shifters.
        abc_scripts=("strash; dch; &get -n; &nf -R 10000 -C 32; &put; topo", "strash; dch; amap -m; topo"),
    ),
    "speed": Recipe(
        yosys=(*_READ, *_SKLANSKY),
        abc_scripts=("strash; dch; map; topo; buffer -p; upsize; dnsize",),
    ),
    # nano-kpu's rules fix every step of this one, and measure area before buffering.
    "baseline": Recipe(
        yosys=(*_READ, "opt -fast", "techmap", "opt -fast"),
        abc_scripts=("strash; dretime; map; topo",),
        counts_buffers=False,
    ),
}


@dataclass(frozen=True)
class Effort:
    """How hard the `area` recipe tries for speed. The two loads are multiples of the technology's own.

    `port_load` is what ABC expects on a module's outputs, and `net_load` what a net may carry before it is buffered.
    """

    abc_script: str
    port_load: float = 2.5
    net_load: float = 0.4

    @property
    def recipe(self) -> Recipe:
        return replace(RECIPES["area"], yosys=_SKLANSKY, abc_scripts=(self.abc_script,))


# `-c` makes ABC count the wire load, as the timer will.
EFFORTS: dict[EffortName, Effort] = {
    "medium": Effort("strash; dch; &get -n; &nf -C 32; &put; topo; upsize -c; dnsize -c"),
    "high": Effort("strash; dch; map; topo; buffer -p -c; upsize -c; dnsize -c"),
}
