"""What a streaming chip keeps in memory, for several workloads at once along the first axis."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ...compiler.state_words import pack_head, unpack_head
from ...compiler.streaming_layout import StreamingLayout
from ...hw.formats.blocks import Blocks, Ints
from ...hw.formats.floats import STORED_FLOAT_BYTES
from ...networks.context import Context
from ...networks.uniform import uniform
from .floats import Numbers


class Memory:
    """Each region is `[workload, position, element]`. The run began at position `first`, and has `done` since."""

    def __init__(self, layout: StreamingLayout, workloads: Sequence[Any]) -> None:
        self._layout, self._form, sizes = layout, layout.machine.floats, layout.sizes
        self._before: list[Context] = [workload.context or layout.first_context() for workload in workloads]
        self.first, self.done, self._count = self._before[0].position, 0, len(workloads[0].tokens)

        def region(contents: Iterable[bytes], entries: int, size: int) -> np.ndarray:
            words = [np.frombuffer(each[: entries * size].ljust(entries * size, b"\0"), "<u4") for each in contents]
            return np.array(words).reshape(len(words), entries, size // STORED_FLOAT_BYTES)

        sums = [each.state[sizes.kda_bytes :] for each in self._before]
        self._regions = {
            "history": region(sums, 1, len(sums[0])),
            "past": region((each.cache for each in self._before), self.first + self._count, sizes.entry_bytes),
            "log": region(
                (each.log for each in self._before), self._count * (layout.mode != "decode"), sizes.log_bytes
            ),
        }

    def read(self, region: str, places: Ints, seen: range) -> Numbers:
        entries = np.array(seen)[:, None] if region == "past" else self._entry(region)
        return Numbers.unpack(self._form, self._regions[region][:, entries, places].astype(np.int64))

    def write(self, region: str, places: Ints, rows: Numbers) -> None:
        self._regions[region][:, self._entry(region), places] = rows.pack(self._form)

    def _entry(self, region: str) -> int:
        return {"history": 0, "past": self.first + self.done, "log": self.done}[region]

    def head_states(self) -> Iterator[Blocks]:
        kda, network, size = self._layout.machine.kda, self._layout.network, self._layout.sizes.head_bytes
        assert kda
        for start in range(0, size * uniform(network).kda.heads * uniform(network).layers.count("kda"), size):
            heads = [unpack_head(kda, each.state[start : start + size]) for each in self._before]
            yield Blocks(np.array([x.mantissas for x in heads]), np.array([x.exponents for x in heads]), kda.key_dim)

    def contexts(self, heads: Sequence[Blocks]) -> list[Context]:
        """The regions as the run leaves them. After drafts, the state is the one that is not committed."""
        kda, contexts = self._layout.machine.kda, []
        for index, before in enumerate(self._before):
            sums, cache, log = (each[index].tobytes() for each in self._regions.values())
            state = b"".join(pack_head(kda, head[index]) for head in heads) if kda else b""
            state = state.ljust(self._layout.sizes.kda_bytes, b"\0") + sums
            cache = before.cache if self._layout.mode == "replay" else cache
            contexts.append(Context(self.first + self._count, state, cache, log))
        return contexts
