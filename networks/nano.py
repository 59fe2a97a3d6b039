"""A model in nano-kpu's form: the variations that its images fix, and its integer arrays."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..hw.formats.blocks import Floats, unpack_nibbles
from ..hw.formats.weights import IntWeights
from .description import Layer, Network
from .layers.experts import Experts
from .layers.kda import Kda
from .layers.mla import Mla
from .layers.spec import Shape

SCALE_EXPONENT = -12


class SmallFormat(NamedTuple):
    """How a tensor that is not a weight matrix is stored, and the range that the benchmark draws it from."""

    dtype: str
    exponent: int
    offset: int
    drawn_from: range


# By the end of a tensor's name.
_SMALL_FORMATS = {
    ".w": SmallFormat("<i2", -13, 1, range(-2048, 2048)),
    ".A": SmallFormat("<u2", -8, 0, range(128, 1025)),
    "conv": SmallFormat("<i2", -11, 0, range(-1024, 1024)),
    ".dtb": SmallFormat("<i2", -11, 0, range(-2048, 2048)),
    ".proj": SmallFormat("<i2", -11, 0, range(-512, 512)),
    ".bias": SmallFormat("<i2", -11, 0, range(-512, 512)),
}


def small_format(name: str) -> SmallFormat | None:
    """Gives a tensor's format, or None for a weight matrix."""
    return next((form for ending, form in _SMALL_FORMATS.items() if name.endswith(ending)), None)


class NanoSizes(NamedTuple):
    """The sizes that an image's header gives, in its order. The defaults are the benchmark's."""

    layers: int = 2
    hidden: int = 64
    mla_heads: int = 2
    mla_content: int = 32
    mla_extra: int = 16
    mla_value: int = 32
    mla_latent: int = 128
    kda_heads: int = 2
    kda_head_dim: int = 32
    taps: int = 4
    experts: int = 8
    top_k: int = 2
    shared_experts: int = 1
    expert_width: int = 32
    block_size: int = 2
    vocabulary: int = 512
    max_positions: int = 64


class ArraySpec(NamedTuple):
    """`inputs` is a matrix's fan-in on its array of codes, and 0 on all others."""

    name: str
    dtype: str
    shape: Shape
    inputs: int = 0

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class NanoShape:
    """Bit `i` of `mla_mask` makes layer `i` MLA."""

    sizes: NanoSizes = NanoSizes()  # noqa: RUF009  # a tuple
    mla_mask: int = 0b10
    group: int = 128

    @property
    def network(self) -> Network:
        s = self.sizes
        size = s.kda_head_dim
        kda = Kda(heads=s.kda_heads, head_dim=size, taps=s.taps, decay_rank=size, gate_rank=size, decay_floor=-5.0)
        mla = Mla(
            heads=s.mla_heads,
            content_dim=s.mla_content,
            extra_dim=s.mla_extra,
            value_dim=s.mla_value,
            latent_dim=s.mla_latent,
            query_rank=None,
            gated=False,
            eps=1e-5,
        )
        experts = Experts(
            count=s.experts, chosen=s.top_k, width=s.expert_width, shared=s.shared_experts, latent_dim=None, scale=2.828
        )
        return Network(
            hidden=s.hidden,
            vocabulary=s.vocabulary,
            max_positions=s.max_positions,
            layers=tuple(Layer(mla if self.mla_mask >> index & 1 else kda, experts) for index in range(s.layers)),
            block_size=s.block_size,
            stated=(kda, mla),
        )

    def arrays(self) -> Iterator[ArraySpec]:
        """An image's arrays, in order. Matrices are stored input-major, but for the embedding."""
        for name, shape, _ in self.network.tensors():
            if form := small_format(name):
                yield ArraySpec(name, form.dtype, shape)
                continue
            outputs, inputs = shape
            order = 1 if name == "emb" else -1
            yield ArraySpec(f"{name}.q", "u1", (outputs, inputs // 2)[::order], inputs)
            per_group = (outputs, inputs // min(self.group, inputs))[::order]
            yield from (ArraySpec(f"{name}.s", "<i2", per_group), ArraySpec(f"{name}.z", "u1", per_group))

    def misfit(self) -> ArraySpec | None:
        """The first matrix whose inputs are odd in number, or end inside a group."""
        arrays = replace(self, sizes=self.sizes._replace(experts=1)).arrays()  # all experts are alike
        return next((s for s in arrays if s.inputs % 2 or max(s.inputs, self.group) % self.group), None)


@dataclass(frozen=True)
class NanoWorkload:
    """A model and a run of it. With a `prompt_length`, later positions take the model's own argmax."""

    shape: NanoShape
    arrays: dict[str, np.ndarray]
    tokens: tuple[int, ...]
    prompt_length: int = 0

    @property
    def prompt(self) -> tuple[int, ...]:
        return self.tokens[: self.prompt_length or None]

    def matrix(self, name: str) -> IntWeights:
        stored = (self.arrays[f"{name}.{part}"].astype(np.int64) for part in "qsz")
        packed, scales, zeros = (array if name == "emb" else array.T for array in stored)
        return IntWeights(unpack_nibbles(packed), scales, zeros, SCALE_EXPONENT, self.shape.group)

    def parameters(self) -> dict[str, Floats]:
        def values(name: str) -> Floats:
            form = small_format(name)
            return self.arrays[name] * 2.0**form.exponent + form.offset if form else self.matrix(name).values()

        return {each.name: values(each.name) for each in self.shape.network.tensors()}


def seeded_workload(
    seed: int, positions: int = 48, shape: NanoShape | None = None, prompt_length: int = 0
) -> NanoWorkload:
    """Random weights and tokens in the benchmark's ranges."""
    shape, rng, arrays, inputs = shape or NanoShape(), np.random.default_rng(seed), {}, 0
    for spec in shape.arrays():
        inputs = spec.inputs or inputs
        if form := small_format(spec.name):
            choices = form.drawn_from
        elif spec.name.endswith(".s"):
            # This gives outputs of about unit size; the matrices that feed a gate are kept smaller.
            gain = 2**-1.5 if spec.name.endswith(("kda.b.s", "kda.f2.s")) else 1
            usual = 2**-SCALE_EXPONENT / (4.61 * math.sqrt(inputs)) * gain
            choices = range(round(0.75 * usual), round(1.25 * usual) + 1)
        else:
            choices = range(256) if spec.inputs else range(6, 10)
        arrays[spec.name] = rng.integers(choices.start, choices.stop, spec.shape).astype(spec.dtype)
    return NanoWorkload(
        shape, arrays, tuple(rng.integers(shape.sizes.vocabulary, size=positions).tolist()), prompt_length
    )
