"""A KDA sub-layer as steps."""

from ...hw.isa import Finish, Source, Start, Target
from ..reference.decoder import UNIT_NORM_EPS
from .builder import Builder
from .idioms import LOG2_E, Normed, inverse_root, join_heads, sigmoid, softplus
from .steps import Buffer, Vectors

# A few heads are prepared one by one, so that the unit starts sooner. More share each instruction.
MOST_HEADS_APART = 4


def heads_together(b: Builder) -> int:
    kda = b.network.kda
    aligned = kda.head_dim % max(b.lanes, b.params.mac_cols) == 0
    return kda.heads if aligned and kda.heads > MOST_HEADS_APART else 1


def kda_layer(b: Builder, name: str, x: Normed) -> Vectors:
    kda, together = b.network.kda, heads_together(b)
    size = kda.head_dim
    rank = b.activations(f"{name}.f1", b.matrix(f"{name}.f1", x.activations), x.scale)
    slopes = b.compute(f"{name}.slopes", b.parameter(f"{name}.A", kda.heads), -LOG2_E)
    beta = sigmoid(b, f"{name}.b", b.compute(f"{name}.b", b.matrix(f"{name}.b", x.activations), x.scale))
    outputs = []
    for head in range(0, kda.heads, together):
        _send_heads(b, name, x, rank, head, slopes.elements(head, together))
        b.send(f"{name}.beta", Target.KDA_BETA, beta.elements(head, together))
        outputs.append(b.compute(f"{name}.output", Vectors(Source.KDA, size, together)))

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


def _send_heads(b: Builder, name: str, x: Normed, rank: Buffer, head: int, slopes: Vectors) -> None:
    kda, count = b.network.kda, slopes.repeats
    size, first = kda.head_dim, head * kda.head_dim

    def convolved(part: str) -> tuple[Vectors, Vectors]:
        newest = b.compute(f"{name}.{part}", b.matrix(f"{name}.{part}", x.activations, size, count, first), x.scale)
        total = _convolve(b, f"{name}.{part}conv", newest, first)
        return total, sigmoid(b, f"{name}.{part}", total)

    for part, target, factor in (("q", Target.KDA_Q, size), ("k", Target.KDA_K, 1)):
        silu = b.compute(f"{name}.{part}.silu", *convolved(part))
        scales = inverse_root(b, f"{name}.{part}", silu, factor, factor * UNIT_NORM_EPS)
        b.send(f"{name}.{part}.unit", target, silu, scales.elements())

    bias = b.parameter(f"{name}.dtb", size, count, first)
    rate = b.compute(f"{name}.f2", b.matrix(f"{name}.f2", rank, size, count, first), 1.0, bias)
    if kda.decay_floor is None:
        alpha = b.compute(f"{name}.decay", softplus(b, f"{name}.f2", rate), slopes, finish=Finish.EXP2)
    else:
        opening = sigmoid(b, f"{name}.f2", rate, slopes)
        alpha = b.compute(f"{name}.decay", opening, kda.decay_floor * LOG2_E, finish=Finish.EXP2)
    b.send(f"{name}.alpha", Target.KDA_ALPHA, alpha)
    b.send(f"{name}.v.silu", Target.KDA_V, *convolved("v"))


def _convolve(b: Builder, name: str, newest: Vectors, first: int) -> Vectors:
    """Keeps partial sums of later outputs, not earlier inputs, so that only one step precedes this output."""
    taps = b.network.kda.taps
    sums = [b.buffer(f"{name}.sum{age}", newest.length, newest.repeats, "state") for age in range(1, taps)]
    results = []
    for age, into in enumerate((None, *sums)):
        tap = b.parameter(name, newest.length, newest.repeats, first * taps + taps - 1 - age, taps)
        earlier = sums[age] if age < len(sums) else 0.0
        label = f"{name}.sum{age}" if age else name
        results.append(b.compute(label, newest, tap, earlier, into=into, start=Start.FIRST_POSITION))
    return results[0]
