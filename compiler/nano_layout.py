"""A model in nano-kpu's image format, which is used as it is."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace

import numpy as np

from ..hw.core.chip import ChipParams
from ..hw.core.isa import NIBBLE_POINT, NIBBLES_PER_PARAMETER, PARAMETER_ROWS_PER_WORD, Format, Packing, Source
from ..hw.formats.blocks import ceil_div
from ..hw.formats.weights import IntWeights
from ..inputs.errors import InputError
from ..networks.nano import SCALE_EXPONENT, NanoShape, NanoWorkload, seeded_workload, small_format
from ..networks.nano_image import write_image
from .builder import Builder, Operands
from .layout import Layout
from .nano_fetch import Embedding, NanoFetch
from .steps import Buffer, Copy, Product, Vectors
from .weight_plan import WeightPlan

RUN_TIME_GROUPS = (64, 128)


class NanoLayout(Layout):
    tiled = False

    def __init__(self, params: ChipParams, shape: NanoShape) -> None:
        super().__init__(params, shape.network)
        self.shape, hidden, lanes = shape, shape.sizes.hidden, params.vector_lanes
        if shape.sizes.max_positions > params.cache_positions:
            raise InputError(
                f"the image has {shape.sizes.max_positions:,} for max_positions, and the chip takes at most "
                f"{params.cache_positions:,}; lower the first, or raise cache.positions"
            )
        if shape.group < min(hidden, lanes):
            raise InputError(f"chip: vector.lanes={lanes} spans the image's groups; choose at most {shape.group}")
        usual = (
            each for each in RUN_TIME_GROUPS if each >= min(hidden, lanes) and not replace(shape, group=each).misfit()
        )
        self.groups = tuple(dict.fromkeys([shape.group, *usual]))
        chunk = min(hidden, *self.groups)
        chunks, rows = hidden // chunk, ceil_div(chunk, lanes)
        codes = Buffer("emb.q", "parameters", ceil_div(chunks * rows, NIBBLES_PER_PARAMETER))
        scales, zeros = (Buffer(name, "parameters", ceil_div(chunks, lanes)) for name in ("emb.s", "emb.z"))
        self._embedding = Embedding(chunk, codes, scales, zeros)

    @property
    def identity(self) -> tuple[object, ...]:
        return astuple(self.shape)

    @property
    def parameter_row_bytes(self) -> int:
        return 2 * self.params.vector_lanes

    def format_of(self, product: Product) -> Format:
        return Format.NANO

    def matrix_bytes(self, product: Product) -> int:
        return product.outputs * (product.inputs // 2 + 3 * ceil_div(product.inputs, self.shape.group))

    def parameter(self, name: str, length: int, repeats: int, first: int, step: int) -> Vectors:
        form, count, each = small_format(name), length * repeats, ceil_div(length, self.params.vector_lanes)
        assert form
        packing = Packing.UNSIGNED if "u" in form.dtype else Packing.SIGNED
        rows, phase, stride = each * repeats, 0, each * (repeats > 1)
        if (step, packing) == (PARAMETER_ROWS_PER_WORD, Packing.SIGNED):
            # One plain copy serves all four, where a copy of single elements would take a cycle for each.
            packing, phase = Packing.INTERLEAVED, first % step
            rows, stride, count, first, step = rows * step, stride * step, count * step, first - phase, 1
        buffer = Buffer(name, "parameters", rows, aligned=packing == Packing.INTERLEAVED)
        buffer = self.copies.setdefault((name, first, count, step), Copy(name, first, count, step, buffer)).buffer
        return Vectors(Source.PARAMETER, length, repeats, buffer, phase, stride, packing=packing, point=-form.exponent)

    def gained(self, x: Vectors, name: str) -> Operands:
        """An image stores a gain less one."""
        return x, self.parameter(name, x.length, 1, 0, 1), x

    def embed(self, b: Builder) -> Vectors:
        """A chunk's codes start on a row of their own, and its zero point on the fourth nibble after the one before."""
        chunk, codes, scales, zeros = self._embedding
        chunks, rows = self.network.hidden // chunk, b.rows(chunk)
        stored = Vectors(Source.PARAMETER, chunks, buffer=scales, point=-SCALE_EXPONENT)
        scale = b.compute("emb.scale", stored, waits=True).elements()
        b.anchor()
        nibbles = Vectors(
            Source.PARAMETER, chunk, chunks, codes, stride=rows, packing=Packing.NIBBLES, point=NIBBLE_POINT
        )
        zero = replace(nibbles, length=1, buffer=zeros, scalar=True, stride=NIBBLES_PER_PARAMETER)
        offsets, row = b.compute("emb.offset", zero, scale), b.buffer("emb.row", self.network.hidden)
        per_chunk = replace(offsets, scalar=True, stride=offsets.stride * b.lanes)
        each_chunk = replace(row, length=chunk, repeats=chunks, stride=rows)
        b.compute("emb.row", nibbles, scale, per_chunk, subtract=True, into=each_chunk)
        return row

    def fetch_program(self, products: Sequence[Product], plan: WeightPlan) -> NanoFetch:
        return NanoFetch(self, self.shape, self._embedding, products, plan)

    def seeded(self, seed: int, positions: int, prompt_length: int = 0, group: int = 0) -> NanoWorkload:
        return seeded_workload(seed, positions, replace(self.shape, group=group or self.shape.group), prompt_length)

    def write_image(self, workload: NanoWorkload) -> bytes:
        return write_image(workload)

    def weights(self, workload: NanoWorkload, product: Product, expert: int) -> IntWeights:
        whole, kept = (
            workload.matrix(product.matrix.format(expert)),
            slice(product.first, product.first + product.outputs),
        )
        return replace(whole, codes=whole.codes[kept], scales=whole.scales[kept], zeros=whole.zeros[kept])

    def constants(self, workload: NanoWorkload) -> Iterator[tuple[Buffer, np.ndarray]]:
        return ((copy.buffer, copy.elements(workload.arrays[copy.array])) for copy in self.copies.values())

    def embedding(self, workload: NanoWorkload, token: int) -> Iterator[tuple[Buffer, np.ndarray]]:
        chunk, codes, scales, zeros = self._embedding
        yield codes, workload.arrays["emb.q"][token]
        for buffer in (scales, zeros):
            row = workload.arrays[buffer.name][token].astype("<i2")
            yield buffer, row.repeat(self.network.hidden // chunk // len(row))
