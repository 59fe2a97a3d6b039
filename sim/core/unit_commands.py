"""Random commands for the matrix, KDA and AttnRes engines that fit a build, and the places that each one touches."""

from collections.abc import Container
from dataclasses import dataclass, replace
from itertools import product
from random import Random
from typing import Generic, TypeVar

import numpy as np

from ...hw.core.build import Build
from ...hw.core.chip import MAX_POSITIONS
from ...hw.core.instructions import ROW, Blend, Format, Matrix, Recur, State, Weights
from ...hw.core.timing import matrix_shape
from ...hw.core.weight_words import CENTRE, WeightWords, least_ring_for_weights
from ...hw.formats.blocks import Blocks, ceil_div, ceil_log2, quantize
from ...hw.formats.mx import SCALE_BIAS, SCALE_NAN
from ...hw.units.kda import KdaParams
from ...hw.units.mac import MacParams
from ...models.exact.core.storage import Values

WINDOW_WEIGHTS = (Weights.KEYS, Weights.VALUES)
_LONGEST_PRODUCT_CYCLES = 200
_POSITION_BITS = ceil_log2(MAX_POSITIONS)
_Command = TypeVar("_Command", Recur, Blend)


def weight_formats(mac: MacParams) -> list[Format]:
    wide = [Format.INT8, Format.INT16] * mac.wide_weights
    return [Format.INT4] * mac.has_int4 + [Format.MXFP4] * mac.has_mxfp4 + wide


def random_weight_words(mac: MacParams, rng: np.random.Generator, form: Format, count: int) -> WeightWords:
    shape = count, mac.cols, len(mac.segments)
    scales = rng.integers(-(1 << 15), 1 << 15, shape) >> rng.integers(17, size=shape)
    if form == Format.MXFP4:
        spread = rng.choice([5, 5, 30, SCALE_BIAS])
        scales = np.where(rng.random(shape) < 0.02, SCALE_NAN, SCALE_BIAS + rng.integers(-spread, spread, shape))
    codes, zeros = rng.integers(16, size=(count, mac.cols, mac.rows)), rng.integers(16, size=shape)
    if rng.random() < 0.3:
        # Most weights are zero, so that a sum can be far smaller than its largest possible term.
        nibbles = np.where(np.arange(count) % form.passes == form.passes - 1, CENTRE, 0) * (form.passes > 1)
        zero = zeros.repeat(ROW, axis=-1) if form == Format.INT4 else nibbles[:, None, None]
        codes = np.where(rng.random(codes.shape) < 0.03, codes, zero)
    return WeightWords(codes, scales, zeros)


def random_states(kda: KdaParams, rng: np.random.Generator, heads: int) -> Blocks:
    """Columns differ in size, and a few are zero."""
    octaves = rng.choice([1, 1, 8, 200])
    sizes = 2.0 ** rng.integers(-octaves, octaves, (heads, kda.value_dim, 1)) * (
        rng.random((heads, kda.value_dim, 1)) > 0.05
    )
    return quantize(sizes * rng.normal(size=(heads, kda.value_dim, kda.key_dim)), kda.state_bits)


@dataclass(frozen=True)
class Product:
    """A matrix command. Its instruction states both sizes, even where the engine takes one from `z`."""

    build: Build
    instruction: Matrix
    values: Values

    @property
    def as_given(self) -> Matrix:
        """The instruction with a wrong size in the field that the engine must ignore."""
        ignored = {Weights.KEYS: {"outputs": 5}, Weights.VALUES: {"inputs": 5}}
        return replace(self.instruction, **ignored.get(self.instruction.weights, {}))

    @property
    def vectors(self) -> int:
        return self.values.y + self.instruction.vectors

    @property
    def shape(self) -> tuple[int, int]:
        """The panels of all heads, and the words in each."""
        return matrix_shape(self.build, self.instruction, self.values.z)

    @property
    def cycles(self) -> int:
        panels, words = self.shape
        return panels * words * max(1, ceil_div(self.vectors, self.build.mac.batch))

    @property
    def blocks(self) -> set[tuple[int, int, int]]:
        """The line, lane and segment of each block of activations that it reads."""
        each, mac = self.instruction, self.build.mac
        tiles, segments = ceil_div(each.inputs, mac.rows), len(mac.segments)
        heads, rows = range(1 if each.shares_inputs else each.heads), range(ceil_div(each.inputs, ROW))
        return {
            (each.activations + (head * tiles + tile) * each.tile_step + group, lane, segment)
            for head in heads
            for tile, segment in (divmod(row, segments) for row in rows)
            for group, lane in (divmod(vector, mac.batch) for vector in range(max(1, self.vectors)))
        }

    @property
    def window_rows(self) -> set[tuple[int, int]]:
        """The line and bank of each row of the window that it reads."""
        each, values = self.instruction, self.values
        channels = each.inputs if each.weights == Weights.KEYS else each.outputs
        return {
            (each.address + values.w + position // ROW * each.line_step + row, position % ROW)
            for position in range(values.z if each.weights in WINDOW_WEIGHTS else 0)
            for row in range(ceil_div(channels, ROW))
        }

    @property
    def result_rows(self) -> set[int]:
        each = self.instruction
        places = product(range(each.heads * ceil_div(each.outputs, ROW)), range(self.vectors))
        return {each.result + row * each.row_step + vector * each.vector_step for row, vector in places}

    @property
    def fits(self) -> bool:
        build, each = self.build, self.instruction
        reads_ring_again = each.weights == Weights.RING and self.vectors > build.mac.batch
        return (
            self.cycles <= _LONGEST_PRODUCT_CYCLES
            and max(each.row_step, each.vector_step, *self.result_rows) < build.scratch_rows
            and max(self.blocks)[0] < build.activation_lines
            and all(line < build.window_lines for line, _ in self.window_rows)
            and least_ring_for_weights(build.mac, build.port_bytes, self.shape[1]) * reads_ring_again
            <= build.ring_words
        )


def random_product(build: Build, random: Random, weights: Weights) -> Product:
    """One of kept weights still needs their `address`."""
    while not (drawn := _any_product(build, random, weights)).fits:
        pass
    return drawn


def _any_product(build: Build, random: Random, weights: Weights) -> Product:
    def size(unit: int, most: int) -> int:
        """Half of all sizes are whole units, or one more."""
        whole = unit * random.randint(1, max(1, most // unit)) + random.randint(0, 1)
        return min(whole, most) if random.random() < 0.5 else random.randint(1, most)

    mac, from_window = build.mac, weights in WINDOW_WEIGHTS
    vectors = size(mac.batch, 2 * mac.batch + 1) * (random.random() > 0.05)
    inputs = size(ROW, random.randint(1, 3) * mac.rows)
    outputs = size(mac.cols, random.choice([3 * mac.cols, 2 * max(ROW, mac.cols) + 3]))
    heads, y = 1 if from_window else random.randint(1, 3), random.randint(0, vectors)
    spare = random.choice([0, 1, random.randrange(build.scratch_rows)])
    row_step, vector_step = random.choice([(vectors + spare, 1), (1, heads * ceil_div(outputs, ROW) + spare)])
    instruction = Matrix(
        weights=weights,
        format=random.choice(weight_formats(mac)),
        point=random.choice([random.randint(0, 20), random.getrandbits(build.widths.small)]),
        address=random.randrange(build.window_lines) if from_window else 0,
        line_step=random.randint(1, 3),
        heads=heads,
        shares_inputs=random.random() < 0.5,
        inputs=inputs,
        outputs=outputs,
        vectors=vectors - y,
        activations=random.randrange(build.activation_lines),
        tile_step=random.randint(1, 3),
        result=random.randrange(build.scratch_rows),
        row_step=row_step,
        vector_step=vector_step,
    )
    z = {Weights.KEYS: outputs, Weights.VALUES: inputs}.get(weights, 7)
    return Product(build, instruction, Values(x=9, y=y, z=z, w=random.randint(0, 1)))


@dataclass(frozen=True)
class Zones:
    """The rows of the scratchpad that commands take their operands from, and those that get their results."""

    vectors: range
    fractions: range
    results: range


def _start_in(zone: range, random: Random, offsets: set[int]) -> int:
    """An address from which all the offsets lie in the zone."""
    return random.choice(zone[: len(zone) - max(offsets, default=0)])


@dataclass(frozen=True)
class Placed(Generic[_Command]):
    """A command with the rows that it reads and writes. `fractions` should mostly lie from 0 to 1."""

    instruction: _Command
    values: Values
    vectors: set[int]
    fractions: set[int]
    results: set[int]


def _from(start: int, offsets: set[int]) -> set[int]:
    return {start + offset for offset in offsets}


def random_recurrence(
    build: Build, random: Random, zones: Zones, kept: Container[int], *, has_queues: bool = True, least_tokens: int = 0
) -> Placed[Recur]:
    """`kept` has the address of each head whose state is on the chip."""
    assert build.kda
    rows, words = ceil_div(build.kda.key_dim, ROW), build.kda.words_per_head
    while True:
        tokens, first_token = random.randint(least_tokens, build.tokens), random.randrange(3)
        heads, first_head = random.randint(1, 3 if words < 100 else 2), random.choice([0, 13, ROW - 2, ROW - 1])
        step = max(1, tokens) + random.choice([0, 1, random.randrange(len(zones.results))])
        taken = range(first_token, first_token + tokens)
        offsets = {row * step + token for row in range(heads * rows) for token in taken}
        beta_offsets = {(first_head + head) // ROW * step + token for head in range(heads) for token in taken}
        if max([step, *offsets, *beta_offsets]) < min(map(len, vars(zones).values())):
            break
    kept_heads = build.kept_state_words // words
    address = random.randrange(max(1, kept_heads - heads + 1)) * words
    sinks = [State.NOWHERE] + [State.QUEUE] * 2 * has_queues + [State.KEPT] * 3 * (heads <= kept_heads)
    is_kept = all(address + head * words in kept for head in range(heads))
    w = random.randint(0, address)
    each = Recur(
        heads=heads,
        first_head=first_head,
        q=_start_in(zones.vectors, random, offsets),
        k=_start_in(zones.vectors, random, offsets),
        v=_start_in(zones.vectors, random, offsets),
        alpha=_start_in(zones.fractions, random, offsets),
        beta=_start_in(zones.fractions, random, beta_offsets),
        result=_start_in(zones.results, random, offsets),
        row_step=step,
        source=random.choice([sink for sink in sinks if is_kept or sink != State.KEPT]),
        sink=random.choice(sinks),
        address=address - w,
    )
    position = random.choice([0, 1, 1 << random.randrange(min(build.widths.count, _POSITION_BITS)), 70])
    return Placed(
        each,
        Values(x=first_token, y=tokens, z=position, w=w),
        vectors=_from(each.q, offsets) | _from(each.k, offsets) | _from(each.v, offsets),
        fractions=_from(each.alpha, offsets) | _from(each.beta, beta_offsets),
        results=_from(each.result, offsets),
    )


def random_mix(build: Build, random: Random, zones: Zones, *, has_query: bool) -> list[Placed[Blend]]:
    """Several tokens in one command, or one token in several. If the engine `has_query`, the mix may use that."""
    assert build.attnres
    rows, most = ceil_div(build.attnres.width, ROW), build.attnres.sources
    sources = min(random.choice([most, random.randint(1, most)]), len(zones.vectors) // rows)
    opens = not has_query or random.random() < 0.8

    def part(sources: int, most_tokens: int, *, opens: bool, closes: bool) -> Placed[Blend]:
        while True:
            tokens = random.choice([most_tokens, random.randint(1, most_tokens)])
            step = tokens + random.choice([0, 0, 1, random.randrange(len(zones.results))])
            read, written = ({row * step + at for row in range(n * rows) for at in range(tokens)} for n in (sources, 1))
            if max([step - 1, *read]) < len(zones.vectors) and max(written) < len(zones.results):
                break
        query = set(range(rows))
        each = Blend(
            sources=sources,
            first=_start_in(zones.vectors, random, read),
            query=_start_in(zones.fractions, random, query),
            result=_start_in(zones.results, random, written),
            row_step=step,
            opens=opens,
            closes=closes,
        )
        touched = _from(each.first, read), _from(each.query, query), _from(each.result, written) if closes else set()
        return Placed(each, Values(y=tokens), *touched)

    if random.random() < 0.7:
        return [part(sources, build.tokens, opens=opens, closes=True)]
    parts = []
    while (taken := random.randint(not opens, sources)) < sources:
        parts.append(part(taken, 1, opens=opens, closes=False))
        sources, opens = sources - taken, False
    return [*parts, part(sources, 1, opens=opens, closes=True)]
