"""Kept experts that are loaded behind the first steps' work: each when it is first chosen, or else when its turn comes.

They lie in one pool, in the order in which they were asked for. The table has the pool's first free word, and the first
that may not have arrived. For each layer, it then has the next expert whose turn it is, and each expert's first word.
"""

from dataclasses import dataclass, field, replace

from ...hw.core.instructions import NO_EXPERT, Engine, Op
from ..expressions import ZERO, Expression, Variable, table
from ..graph import Route
from ..images.image import Block, Image
from ..program import Buffer, Code, Memory, below, equal

# Of so many layers, the first expert is loaded while the first step comes to its first choice.
_FIRST_LOADS = 2
_LOADS = Buffer("loads of experts", Memory.ORDER).span()


@dataclass
class _Layer:
    """`turn` is the first of its entries in the table. `blocks` have their places within an expert's `words`."""

    turn: int
    experts: int
    blocks: dict[Block, int] = field(default_factory=dict)
    words: int = 0

    def entry(self, expert: Expression) -> Expression:
        return expert + self.turn + 1


class ExpertPool:
    """No product waits for these loads itself, since which of them it needs is known only in the run."""

    def __init__(self, image: Image, code: Code, words: int) -> None:
        self.buffer = Buffer("experts", Memory.KEPT_WEIGHTS, words, persistent=True)
        self._image, self._code, self._layers = image, code, list[_Layer]()
        self._free_word, self._arrived, self._absent = image.table_entries, image.table_entries + 1, words

    @property
    def _stop(self) -> int:
        return self._arrived + 1 + sum(layer.experts + 2 for layer in self._layers)

    def open_layer(self, node: Route) -> None:
        self._layers.append(_Layer(self._stop, node.weights.width))

    def place(self, block: Block, words: int, expert: Expression) -> tuple[int, Expression]:
        """Where a block of the latest layer lies within an expert, and where that lies in the pool."""
        layer = self._layers[-1]
        if block not in layer.blocks:
            layer.blocks[block], layer.words = layer.words, layer.words + words
        return layer.blocks[block], table(layer.entry(expert))

    def start(self) -> None:
        """Empties the pool, and gives the port work for the time up to the first choice."""
        code, firsts = self._code, self._layers[:_FIRST_LOADS]
        with code.count("entry", self._stop - self._free_word) as entry:
            code.write_table(entry + self._free_word, self._absent)
        for entry in (self._free_word, self._arrived, *(layer.turn for layer in self._layers)):
            code.write_table(entry, 0)
        for layer in firsts:
            self._load(layer, ZERO)
        code.wait("kept weights", {Engine.WEIGHTS: sum(len(layer.blocks) for layer in firsts)})

    def fetch(self, ranks: int) -> None:
        """Waits for the latest layer's chosen experts, and leaves one more on its way."""
        code, layer, variable = self._code, self._layers[-1], Variable("expert")
        arrived, free = table(self._arrived), table(self._free_word)
        with code.floating(below(arrived, self._absent), is_rare=True):
            is_late = code.assign(late := Variable("late"), 0)
            expert = code.read_picks(variable, Op.NEXT_EXPERT, ranks, y=1)
            is_absent = equal(table(layer.entry(expert)), self._absent)
            with code.repeat_while(~equal(expert, NO_EXPERT)):
                with code.when(~below(table(layer.entry(expert)), arrived)):
                    with code.when(is_absent):
                        self._load(layer, expert)
                    code.assign(late, 1)
                    code.write_table(self._arrived, free)
                code.read_picks(variable, Op.NEXT_EXPERT, ranks, x=expert + 1, y=1)

            # The entry after a layer's last expert stays absent.
            code.assign(variable, table(layer.turn) - 1)
            with code.repeat_while(~is_absent):
                code.assign(variable, expert + 1)
            code.write_table(layer.turn, expert)
            with code.when(below(expert, layer.experts)) as otherwise:
                self._load(layer, expert)
                with code.when(~equal(is_late, 0)):
                    code.wait("chosen experts", {Engine.WEIGHTS: len(layer.blocks)})
                with code.into(otherwise):
                    code.write_table(self._arrived, free)
                    code.wait("last experts", {Engine.WEIGHTS: 0})

    def _load(self, layer: _Layer, expert: Expression) -> None:
        code, free = self._code, table(self._free_word)
        for block in layer.blocks:
            code.add(replace(self._image.load_block(code, block, expert, keeps=True), writes={"order": _LOADS}))
        code.write_table(layer.entry(expert), free)
        code.write_table(self._free_word, free + layer.words)
