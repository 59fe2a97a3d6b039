"""The three units as a chip's vector engine sees them, for several workloads at once along the first axis."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

import numpy as np

from ...compiler.layout import Layout, Workload
from ...compiler.steps import Product
from ...compiler.weight_plan import columns_of
from ...hw.core.isa import KDA_TARGETS, Target
from ...hw.core.machine import Machine
from ...hw.formats.blocks import Blocks, Ints, join_blocks, round_up, split_blocks
from ...hw.formats.mx import FP8, MX_BLOCK, quantize_mx
from ...hw.units.mac import SEGMENT_ROWS
from ...hw.units.mac_tiles import Tiles, cut_weights
from . import attnres, kda
from .floats import Numbers, from_blocks, to_blocks, to_fraction
from .mac import run_tiles


class Matrices:
    def __init__(self, machine: Machine, layout: Layout, workloads: Sequence[Workload]) -> None:
        self._floats, self._mac, self._workloads = machine.floats, machine.mac, workloads
        self._lanes, self._layout = machine.lanes, layout
        self._activations = Numbers.zeros(len(workloads), machine.depths.activations, self._mac.rows)
        self._tiles: dict[tuple[str, int, int, int], dict[str, np.ndarray]] = {}
        self._is_fp8: dict[int, bool] = {}

    def give(self, address: int, x: Numbers, *, is_fp8: bool) -> None:
        self._is_fp8[address] = is_fp8
        (batch, length), rows = x.mantissas.shape, self._mac.rows
        words = Numbers.zeros(batch, round_up(length, rows))
        words.put((..., slice(length)), x)
        words = words.each(lambda part: part.reshape(batch, -1, rows))
        self._activations.put((slice(None), slice(address, address + words.mantissas.shape[1])), words)

    def take(self, product: Product, experts: Ints) -> Numbers:
        mac, batch, words = self._mac, len(experts), product.activations
        cut = [self._cut(product, index, expert) for index, expert in enumerate(experts.tolist())]
        weights = {name: np.array([each[name] for each in cut], np.int64) for name in cut[0]}
        inputs = self._activations.at(slice(None), slice(words.address, words.address + words.words))
        blocks = to_blocks(self._floats, inputs, mac.activation_bits, max(SEGMENT_ROWS, self._lanes))
        blocks = round_to_mxfp8(blocks, mac.activation_bits) if self._is_fp8[words.address] else blocks
        exponents = blocks.element_exponents()[..., ::SEGMENT_ROWS]
        column_tiles, steps = weights["last"].shape[1:]

        def per_step(values: Ints) -> Ints:
            return values[:, :, None].repeat(column_tiles, axis=0).repeat(steps // words.words, axis=1)

        tiles = Tiles(
            {name: each.reshape(-1, *each.shape[2:]) for name, each in weights.items()},
            {"mantissas": per_step(blocks.mantissas), "exponents": per_step(exponents)},
        )
        beats = run_tiles(mac, tiles)
        mantissas = join_blocks(beats["mantissas"].reshape(batch, column_tiles, -1), product.outputs)
        sums = Blocks(mantissas, beats["exponents"].reshape(batch, -1), mac.cols)
        return from_blocks(self._floats, sums, mac.output_bits)

    def _cut(self, product: Product, workload: int, expert: int) -> dict[str, np.ndarray]:
        """Each field is `[column tile, step, ...]`."""
        key = (*columns_of(product), workload, expert)
        if key not in self._tiles:
            tiles = cut_weights(self._mac, self._layout.weights(self._workloads[workload], product, expert))
            self._tiles[key] = {
                name: each.astype(np.int8 if name == "codes" else np.int16) for name, each in tiles.items()
            }
        return self._tiles[key]


def round_to_mxfp8(x: Blocks, bits: int) -> Blocks:
    """Each 32 mantissas take the values of MXFP8. They are all halved if one of them rounds up past its range."""
    rounded = split_blocks(quantize_mx(x.mantissas, FP8, "round-up").values().astype(np.int64), MX_BLOCK)
    halves = np.abs(rounded).max(axis=-1) >> (bits - 1)
    mantissas = join_blocks(rounded >> halves[..., None], x.mantissas.shape[-1])
    return Blocks(mantissas, x.element_exponents()[..., ::MX_BLOCK] + halves, MX_BLOCK)


class Heads:
    """Heads pass through the KDA unit in a fixed order, layer after layer. Zeros fill one that is smaller than it."""

    def __init__(self, machine: Machine, states: Iterable[Blocks]) -> None:
        assert machine.kda
        self._floats, self._params, self.states = machine.floats, machine.kda, deque(states)
        self._queues: dict[Target, deque[Numbers]] = defaultdict(deque)

    def give(self, target: Target, heads: Numbers) -> None:
        padded = Numbers.zeros(*heads.mantissas.shape[:2], self._params.key_dim)
        padded.put((..., slice(heads.mantissas.shape[-1])), heads)
        self._queues[target].extend(padded.at(slice(None), index) for index in range(heads.mantissas.shape[1]))

    def take(self) -> Numbers:
        form, params = self._floats, self._params
        *vectors, alpha, beta = (self._queues[target].popleft() for target in KDA_TARGETS)
        q, k, v = (to_blocks(form, each, params.vector_bits, params.key_dim) for each in vectors)
        fractions = (to_fraction(form, each, params.state_bits) for each in (alpha, beta.at(..., 0)))
        result = kda.step(params, self.states.popleft(), kda.Token(q, k, v, *fractions))
        self.states.append(result.state)
        return from_blocks(form, result.output, params.vector_bits)


class Mixes:
    def __init__(self, machine: Machine) -> None:
        self._floats, self._params, self._lanes = machine.floats, machine.attnres, machine.lanes
        self._given: list[Numbers] = []

    def give(self, x: Numbers) -> None:
        """The query, and then each source."""
        self._given.append(x)

    def take(self) -> Numbers:
        params, given = self._params, Numbers(*(np.stack(part) for part in zip(*self._given, strict=True)))
        self._given = []
        assert params
        rows = to_blocks(self._floats, given, params.vector_bits, self._lanes)
        # The beats of a row share its exponent.
        beats = Blocks(rows.mantissas, rows.element_exponents()[..., :: params.lanes], params.lanes)
        return from_blocks(self._floats, attnres.mix(params, beats[1:], beats[0]).mix, params.vector_bits)
