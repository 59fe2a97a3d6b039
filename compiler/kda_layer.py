"""A KDA sub-layer as steps."""

from collections.abc import Callable, Iterator
from functools import partial

from ..hw.core.isa import Finish, Source, Start, Target
from ..networks.reference.decoder import UNIT_NORM_EPS
from ..networks.uniform import uniform
from .builder import Builder
from .idioms import LOG2_E, Normed, inverse_root, join_heads, sigmoid, softplus
from .steps import Buffer, Vectors

# A few heads are prepared one by one, so that the unit starts sooner. More share each instruction.
MOST_HEADS_APART = 4

# Gives `q`, `k` or `v` before its convolution, or `alpha`, from a head on; or `beta`, of all heads.
Projection = Callable[[str, int], Vectors]


def heads_together(b: Builder) -> int:
    kda = uniform(b.network).kda
    if kda.head_dim % max(b.lanes, b.params.mac_cols) or kda.heads <= MOST_HEADS_APART:
        return 1
    return max(count for count in range(1, b.most_heads + 1) if kda.heads % count == 0)


def kda_layer(b: Builder, name: str, x: Normed) -> Vectors:
    kda, together = uniform(b.network).kda, heads_together(b)
    size = kda.head_dim
    rank = b.activations(f"{name}.f1", b.matrix(f"{name}.f1", x.activations), x.scale)
    slopes = b.compute(f"{name}.slopes", b.parameter(f"{name}.A", kda.heads), -LOG2_E)

    def project(part: str, head: int) -> Vectors:
        if part == "beta":
            return sigmoid(b, f"{name}.b", b.compute(f"{name}.b", b.matrix(f"{name}.b", x.activations), x.scale))
        if part == "alpha":
            return _decay(b, name, rank, head, slopes.elements(head, together))
        outputs = b.matrix(f"{name}.{part}", x.activations, size, together, head * size)
        return b.compute(f"{name}.{part}", outputs, x.scale)

    outputs = list(step_heads(b, name, project))
    if kda.gate_rank:
        gate_rank = b.activations(f"{name}.g1", b.matrix(f"{name}.g1", x.activations), x.scale)
        gate = sigmoid(b, f"{name}.g2", b.matrix(f"{name}.g2", gate_rank))
    else:
        gate = sigmoid(b, f"{name}.g", b.compute(f"{name}.g", b.matrix(f"{name}.g", x.activations), x.scale))
    joined = b.buffer(f"{name}.heads", kda.heads * size)
    for index, output in enumerate(outputs):
        scales = inverse_root(b, f"{name}.onorm", output, 1 / size, b.network.eps)
        gained = b.compute(f"{name}.onorm", *b.layout.gained(output, f"{name}.onorm.w"))
        join_heads(b, f"{name}.heads", joined, index * together * size, gained, scales.elements())
    return b.matrix(f"{name}.o", b.activations(f"{name}.gated", joined, gate))


def step_heads(b: Builder, name: str, project: Projection) -> Iterator[Vectors]:
    """Takes a layer's heads through the KDA unit, and gives their outputs."""
    kda, together = uniform(b.network).kda, heads_together(b)
    size = kda.head_dim

    def projected(part: str, head: int) -> Vectors:
        return b.logged(f"{name}.{part}", size, together, partial(project, part, head))

    def convolved(part: str, head: int) -> tuple[Vectors, Vectors]:
        total = _convolve(b, f"{name}.{part}conv", projected(part, head), head * size)
        return total, sigmoid(b, f"{name}.{part}", total)

    beta = b.logged(f"{name}.b", kda.heads, 1, partial(project, "beta", 0))
    for head in range(0, kda.heads, together):
        for part, target, factor in (("q", Target.KDA_Q, size), ("k", Target.KDA_K, 1)):
            silu = b.compute(f"{name}.{part}.silu", *convolved(part, head))
            scales = inverse_root(b, f"{name}.{part}", silu, factor, factor * UNIT_NORM_EPS)
            b.send(f"{name}.{part}.unit", target, silu, scales.elements())
        b.send(f"{name}.alpha", Target.KDA_ALPHA, projected("alpha", head))
        b.send(f"{name}.v.silu", Target.KDA_V, *convolved("v", head))
        b.send(f"{name}.beta", Target.KDA_BETA, beta.elements(head, together))
        yield b.compute(f"{name}.output", Vectors(Source.KDA, size, together))


def _decay(b: Builder, name: str, rank: Buffer, head: int, slopes: Vectors) -> Vectors:
    kda, count = uniform(b.network).kda, slopes.repeats
    size, first = kda.head_dim, head * kda.head_dim
    bias = b.parameter(f"{name}.dtb", size, count, first)
    rate = b.compute(f"{name}.f2", b.matrix(f"{name}.f2", rank, size, count, first), 1.0, bias)
    if kda.decay_floor is None:
        return b.compute(f"{name}.decay", softplus(b, f"{name}.f2", rate), slopes, finish=Finish.EXP2)
    opening = sigmoid(b, f"{name}.f2", rate, slopes)
    return b.compute(f"{name}.decay", opening, kda.decay_floor * LOG2_E, finish=Finish.EXP2)


def _convolve(b: Builder, name: str, newest: Vectors, first: int) -> Vectors:
    """Keeps partial sums of later outputs, not earlier inputs, so that only one step precedes this output."""
    taps = uniform(b.network).kda.taps
    sums = [b.buffer(f"{name}.sum{age}", newest.length, newest.repeats, "state") for age in range(1, taps)]
    results = []
    for age, into in enumerate((None, *sums)):
        tap = b.parameter(name, newest.length, newest.repeats, first * taps + taps - 1 - age, taps)
        earlier = sums[age] if age < len(sums) else 0.0
        label = f"{name}.sum{age}" if age else name
        results.append(b.compute(label, newest, tap, earlier, into=into, start=Start.FIRST_POSITION))
    return results[0]
