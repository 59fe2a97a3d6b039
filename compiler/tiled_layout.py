"""A checkpoint as an image that is written for its chip."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ..hw.core.chip import ChipParams
from ..hw.core.isa import Format, Source
from ..hw.core.tiles import TILED_FORMATS, TILED_GROUP
from ..hw.formats.blocks import ceil_div, round_up
from ..hw.formats.floats import FLOAT_EXPONENT_BITS, STORED_FLOAT_BYTES, FloatFormat
from ..hw.formats.mx import MxBlocks
from ..hw.formats.weights import Weights
from ..inputs.errors import InputError
from ..networks.description import Network
from ..networks.k3_workload import K3Workload, seeded_k3
from ..networks.nano_image import HEADER_BYTES, HEADER_WORDS, append_run
from ..networks.uniform import released_identity, uniform
from .builder import Builder, Operands
from .feed_forward import LARGEST_BIAS
from .layout import Layout
from .memory_plan import MemoryPlan
from .steps import Buffer, Copy, Product, Vectors
from .tiled_fetch import TiledFetch, TiledImage
from .tiled_weights import panel_bytes, quantize_matrix, stored_floats
from .weight_plan import WeightPlan, columns_of, family_of

# The header has nano's words for a run, under a magic word of its own.
TILED_MAGIC, TILED_VERSION = 0x4B505547, 1


class TiledLayout(Layout):
    """`packed_experts` says that the checkpoint's routed experts are MXFP4. Other matrices take the `dense` format."""

    tiled = True
    header_words: ClassVar[tuple[str, ...]] = HEADER_WORDS

    def __init__(self, params: ChipParams, network: Network, *, packed_experts: bool) -> None:
        super().__init__(params, replace(network, max_positions=min(network.max_positions, params.cache_positions)))
        limits = {"mac.rows": TILED_GROUP, "vector.bits": 8 * STORED_FLOAT_BYTES - FLOAT_EXPONENT_BITS}
        for key, limit in limits.items():
            if params.choices[key] > limit:
                raise InputError(
                    f"chip: {key}={params.choices[key]} is too large for a checkpoint; choose at most {limit}"
                )
        self.packed_experts, self._floats = packed_experts, FloatFormat(params.vector_bits)
        self._row = Buffer("emb", "parameters", ceil_div(network.hidden, params.vector_lanes))
        self._products: list[Product] = []
        self.memory = MemoryPlan(params.port_bytes)

    @property
    def identity(self) -> tuple[object, ...]:
        return released_identity(self.network), self.packed_experts, self.streams

    @property
    def parameter_row_bytes(self) -> int:
        return STORED_FLOAT_BYTES * self.params.vector_lanes

    def format_of(self, product: Product) -> Format:
        return Format.MXFP4 if product.choice and self.packed_experts else Format[self.params.dense.upper()]

    def matrix_bytes(self, product: Product) -> int:
        panel = sum(TILED_FORMATS[self.format_of(product)].part_bytes(self.params, product.inputs).values())
        return panel * ceil_div(product.outputs, self.params.panel_columns)

    def parameter(self, name: str, length: int, repeats: int, first: int, step: int) -> Vectors:
        rows, count = ceil_div(length, self.params.vector_lanes), length * repeats
        copy = Copy(name, first, count, step, Buffer(name, "parameters", rows * repeats))
        buffer = self.copies.setdefault((name, first, count, step), copy).buffer
        return Vectors(Source.PARAMETER, length, repeats, buffer, stride=rows * (repeats > 1))

    def gained(self, x: Vectors, name: str) -> Operands:
        return x, self.parameter(name, x.length, 1, 0, 1), 0.0

    def embed(self, b: Builder) -> Vectors:
        row = b.compute("emb.row", Vectors(Source.PARAMETER, self.network.hidden, buffer=self._row), waits=True)
        b.anchor()
        return row

    def fetch_program(self, products: Sequence[Product], plan: WeightPlan) -> TiledFetch:
        self.memory = MemoryPlan(self.params.port_bytes)
        self.memory.add("header", HEADER_BYTES)
        self._add_model(products)
        self.check_addresses(0)
        return TiledFetch(self, self._image(), products, plan)

    def _add_model(self, products: Sequence[Product]) -> None:
        memory, network = self.memory, self.network
        self._products = list({columns_of(product): product for product in products}.values())
        rows = max(copy.buffer.address + copy.buffer.words for copy in self.copies.values())
        memory.add("small tensors", rows * self.parameter_row_bytes)
        unit = max(self.params.port_bytes, self.parameter_row_bytes * self.streams)
        memory.add("embedding", round_up(STORED_FLOAT_BYTES * network.hidden, unit) * network.vocabulary)
        memory.add_matrices(self._products, self.matrix_bytes, uniform(network).experts.count)

    def check_addresses(self, cache_bytes: int) -> None:
        if (bits := (self.memory.end + cache_bytes).bit_length()) > self.params.port_address_bits:
            raise InputError(
                f"the model takes {self.memory.end + cache_bytes:,} bytes of memory; raise port.address_bits to {bits}"
            )

    def _image(self) -> TiledImage:
        return TiledImage(self._fixed_words(), self.memory, self._row)

    def _fixed_words(self) -> dict[str, int]:
        """In place of the descriptor count there is a fingerprint, so that a chip refuses another chip's image.

        Built chips and stored images hold it, so what goes into it must not change for a model that exists.
        """
        places = [(*key, copy.buffer.address) for key, copy in self.copies.items()]
        addresses = self.memory.regions, self.memory.matrices
        formats = self.params.dense, self.params.vector_bits, self.params.mac_rows, self.params.panel_columns
        fingerprint = hashlib.sha256(repr((self.identity, addresses, places, formats)).encode()).digest()
        sizes = {"hidden": self.network.hidden, "vocabulary": self.network.vocabulary}
        return {"magic": TILED_MAGIC, "version": TILED_VERSION, **sizes, "descriptors": int.from_bytes(fingerprint[:4])}

    def seeded(self, seed: int, positions: int, prompt_length: int = 0, group: int = 0) -> K3Workload:
        return seeded_k3(self.network, seed, positions, prompt_length, packed_experts=self.packed_experts)

    def write_image(self, workload: K3Workload) -> bytes:
        memory, embedding = self.memory, self.memory["embedding"]
        image = bytearray(memory.end)

        def put(address: int, data: bytes) -> None:
            image[address : address + len(data)] = data

        for buffer, words in self.constants(workload):
            put(memory["small tensors"].address + buffer.address * self.parameter_row_bytes, words.tobytes())
        for token, row in enumerate(stored_floats(self._floats, "emb", workload.values("emb"))):
            put(embedding.address + token * embedding.bytes // self.network.vocabulary, row.tobytes())
        for product in self._products:
            first, apart = memory.matrices[columns_of(product)], memory.expert_bytes.get(family_of(product), 0)
            for expert in range(product.choice.count if product.choice else 1):
                weights = self.weights(workload, product, expert)
                put(first + expert * apart, panel_bytes(self.params, weights, self.format_of(product)))
        words = self._append_run(image, workload) | self._fixed_words()
        put(0, struct.pack(f"<{len(self.header_words)}I", *(words.get(name, 0) for name in self.header_words)))
        return bytes(image)

    def _append_run(self, image: bytearray, workload: K3Workload) -> dict[str, int]:
        return append_run(image, workload.tokens, workload.prompt_length, self.network.vocabulary)

    def weights(self, workload: K3Workload, product: Product, expert: int) -> Weights:
        name, kind = product.matrix.format(expert), self.format_of(product)
        rows = slice(product.first, product.first + (product.inputs if product.transposed else product.outputs))
        stored = workload.tensors[name]
        if isinstance(stored, MxBlocks) and kind == Format.MXFP4 and not product.transposed:
            return replace(stored, codes=stored.codes[rows], scales=stored.scales[rows])
        values = workload.values(name, rows)
        return quantize_matrix(name, values.T if product.transposed else values, kind)

    def constants(self, workload: K3Workload) -> Iterator[tuple[Buffer, np.ndarray]]:
        for copy in self.copies.values():
            values = copy.elements(workload.values(copy.array))
            if copy.array.endswith("moe.bias") and np.abs(values).max() > LARGEST_BIAS:
                raise InputError(
                    f"{copy.array} reaches {np.abs(values).max():g}, past a router's ±{LARGEST_BIAS}; check the file"
                )
            yield copy.buffer, stored_floats(self._floats, copy.array, values)

    def embedding(self, workload: K3Workload, token: int) -> Iterator[tuple[Buffer, np.ndarray]]:
        yield self._row, stored_floats(self._floats, "emb", workload.values("emb", slice(token, token + 1)))
