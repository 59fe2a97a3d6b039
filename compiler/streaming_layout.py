"""A checkpoint as an image for a streaming chip, with its programs, state and cache."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..hw.core.chip import STATUS_DONE, ChipParams
from ..hw.core.isa import Space
from ..hw.core.streaming import PAGE_WORDS, PROGRAM_ADDRESS, StreamingMachine
from ..hw.formats.blocks import ceil_div, quantize, round_up
from ..hw.formats.floats import STORED_FLOAT_BYTES
from ..networks.context import Context, Mode
from ..networks.description import Network
from ..networks.k3_workload import K3Workload
from ..networks.nano_image import append_region, append_run, with_outputs
from ..networks.uniform import uniform
from .memory_plan import MemoryPlan
from .state_words import pack_head
from .steps import Product
from .streaming_fetch import StreamingFetch, Streams
from .tiled_layout import TiledLayout
from .tiled_weights import stored_floats
from .weight_plan import WeightPlan

_WORD_SPACES = (Space.PARAMETERS, Space.STATE, Space.VECTOR_CODE, Space.FETCH_CODE)


class StreamingLayout(TiledLayout):
    """With `built`, the programs are for that machine, which may have been sized for another model.

    Once it is compiled, it has the `machine` and the `sizes` of what streams.
    """

    streams = True
    header_words = StreamingFetch.header_words
    machine: StreamingMachine
    sizes: Streams

    def __init__(
        self,
        params: ChipParams,
        network: Network,
        *,
        packed_experts: bool,
        built: StreamingMachine | None = None,
        mode: Mode = "decode",
    ) -> None:
        super().__init__(params, network, packed_experts=packed_experts)
        self.built = built
        self.mode: Mode = mode

    def variant(self, built: StreamingMachine, mode: Mode) -> "StreamingLayout":
        return StreamingLayout(self.params, self.network, packed_experts=self.packed_experts, built=built, mode=mode)

    def streaming_program(
        self, products: Sequence[Product], plan: WeightPlan, streams: Streams, state_bytes: int
    ) -> StreamingFetch:
        """The data follow it in memory, so a first draft finds its length, and a second has the right addresses."""
        self.sizes, machine = streams, streams.machine

        def written(pages: int) -> StreamingFetch:
            self.memory = memory = MemoryPlan(max(self.params.port_bytes, *map(machine.word_bytes, _WORD_SPACES)))
            page_bytes = PAGE_WORDS * machine.word_bytes(Space.FETCH_CODE)
            memory.add("header and fetch program", PROGRAM_ADDRESS + pages * page_bytes)
            memory.add("vector program", len(streams.steps) * machine.word_bytes(Space.VECTOR_CODE))
            memory.add("state", state_bytes)
            memory.add("draft state", state_bytes * (self.mode == "draft"))
            self._add_model(products)
            return StreamingFetch(self, self._image(), products, plan, streams)

        fetch = written(ceil_div(len(written(0).instructions), PAGE_WORDS))
        self.machine = replace(machine, fetch_program=tuple(fetch.instructions))
        return fetch

    def first_context(self) -> Context:
        """Zero has the lowest exponent, so an empty state is not all zero bytes."""
        kda, sizes = self.machine.kda, self.sizes
        head = pack_head(kda, quantize(np.zeros((kda.value_dim, kda.key_dim)), kda.state_bits)) if kda else b""
        heads = head * uniform(self.network).kda.heads * uniform(self.network).layers.count("kda")
        sums = np.zeros((self.memory["state"].bytes - sizes.kda_bytes) // STORED_FLOAT_BYTES)
        return Context(0, heads.ljust(sizes.kda_bytes, b"\0") + stored_floats(self._floats, "", sums).tobytes(), b"")

    def _append_run(self, image: bytearray, workload: K3Workload) -> dict[str, int]:
        machine, context, count = self.machine, workload.context or self.first_context(), len(workload.tokens)
        for address, data in (
            (PROGRAM_ADDRESS, machine.fetch_code.to_bytes(machine.word_bytes(Space.FETCH_CODE))),
            (
                self.memory["vector program"].address,
                machine.vector_code.to_bytes(machine.word_bytes(Space.VECTOR_CODE)),
            ),
            (self.memory["state"].address, context.state),
        ):
            image[address : address + len(data)] = data
        alignment = self.memory.alignment
        row_words = round_up(self.network.vocabulary, machine.lanes)
        words = append_run(image, workload.tokens, workload.prompt_length, row_words, alignment)
        log = context.log.ljust(count * self.sizes.log_bytes * (self.mode == "draft"), b"\0")
        cache = context.cache.ljust((context.position + count) * self.sizes.entry_bytes, b"\0")
        regions = {"log_address": log, "cache_address": cache}
        places = {name: append_region(image, data, alignment) for name, data in regions.items()}
        return words | places | {"first_position": context.position}

    def memory_after(
        self, image: bytes, logits: ArrayLike, argmaxes: ArrayLike, left: Context | None, status: int = STATUS_DONE
    ) -> bytes:
        memory = bytearray(with_outputs(image, logits, argmaxes, status))
        if left:
            words = dict(
                zip(self.header_words, np.frombuffer(image, "<u4", len(self.header_words)).tolist(), strict=True)
            )
            places = self.rewritten.start, words["cache_address"], words["log_address"]
            for address, data in zip(places, (left.state, left.cache, left.log), strict=True):
                memory[address : address + len(data)] = data
        return bytes(memory)

    @property
    def rewritten(self) -> range:
        region = self.memory["draft state" if self.mode == "draft" else "state"]
        return range(region.address, region.end)
