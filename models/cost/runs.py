"""What a run's timing depends on: its length, and the table that the fetch thread reads from the image."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from ...compiler.compiler import Compiled
from ...compiler.nano_layout import NanoLayout
from ...hw.core.isa import Condition, Op
from ...hw.core.machine import TABLE_ENTRY_BYTES
from ...hw.formats.blocks import ceil_div, round_up
from ...networks.nano import NanoShape
from ...networks.nano_image import ALIGNMENT, DESCRIPTOR, HEADER_BYTES, HEADER_WORDS, run_header

# Positions that one sample stands for, and the most samples of one kind.
POSITIONS_PER_SAMPLE, MOST_SAMPLES = 12, 16
# A multiple of any beat, row or word.
_ALIGNED = 4096


@dataclass(frozen=True)
class Run:
    """With a `prompt_length`, later positions take the chip's own argmax. A nano `image` gives the real addresses."""

    tokens: int
    prompt_length: int = 0
    image: bytes | None = None

    def samples(self) -> dict[int, int]:
        """Positions to step through, and how many each stands for. They differ in how they come by their token."""
        kinds: dict[str, list[int]] = defaultdict(list)
        for position in range(1, self.tokens):
            reads_ids = position % (ALIGNMENT // TABLE_ENTRY_BYTES) == 0
            kind = "generated" if 0 < self.prompt_length <= position else "reads ids" if reads_ids else "has its id"
            kinds[kind].append(position)
        # Attention grows with the position, so each sample makes up for how far the others are from their means.
        weights, owed = {0: 1}, 0
        for positions in kinds.values():
            size = ceil_div(len(positions), min(MOST_SAMPLES, ceil_div(len(positions), POSITIONS_PER_SAMPLE)))
            for first in range(0, len(positions), size):
                group = positions[first : first + size]
                owed += sum(group)
                _, sample = min((abs(owed - position * len(group)), position) for position in group)
                weights[sample], owed = len(group), owed - sample * len(group)
        return dict(sorted(weights.items()))


def fetch_table(compiled: Compiled, run: Run) -> list[int]:
    """The header that the program asks for, and any arrays' addresses."""
    machine, layout = compiled.machine, compiled.layout
    table = [0] * machine.depths.table
    words = {name: _ALIGNED for name in HEADER_WORDS if name.endswith("_address")}
    words |= {"tokens": run.tokens, "tokens_again": run.tokens, "prompt_length": run.prompt_length}
    words["logits_row_bytes"] = round_up(4 * machine.logits, _ALIGNED)
    if isinstance(layout, NanoLayout):
        words["group"], addresses = _read_arrays(run.image) if run.image else _packed_arrays(layout.shape)
        table[-len(addresses) :] = addresses
    for name, value in words.items():
        table[HEADER_WORDS.index(name)] = value
    for i in machine.fetch_program:
        if (i.op, i.condition, i.reads_table, i.b) == (Op.BRANCH, Condition.UNEQUAL, True, 0):
            table[i.entry] = i.immediate
    return table


def _read_arrays(image: bytes) -> tuple[int, tuple[int, ...]]:
    header = run_header(image)
    descriptors = image[header.descriptor_address :][: header.descriptors * DESCRIPTOR.size]
    return header.group, tuple(address for _, address, _, _ in DESCRIPTOR.iter_unpack(descriptors))


@lru_cache(maxsize=8)
def _packed_arrays(shape: NanoShape) -> tuple[int, tuple[int, ...]]:
    """Where `write_image` puts them."""
    sizes = [round_up(spec.size_bytes, ALIGNMENT) for spec in shape.arrays()]
    return shape.group, tuple(accumulate(sizes[:-1], initial=HEADER_BYTES + len(sizes) * DESCRIPTOR.size))
