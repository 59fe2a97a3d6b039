"""One position of a network as steps, from the embedding to the argmax."""

from dataclasses import dataclass, replace

from ...hw.blocks import ceil_div
from ...hw.isa import NIBBLES_PER_PARAMETER, Finish, Packing, Source, Target
from ..network.nano import SCALE_EXPONENT
from .builder import Builder, Operands
from .idioms import Normed, normed
from .kda_layer import kda_layer
from .mla_layer import mla_layer
from .moe_layer import moe_layer
from .steps import Buffer, Vectors

_NIBBLE_POINT = 12


@dataclass(frozen=True)
class Embedding:
    """Where a token's row is copied to. Each `chunk` channels have a 16-bit scale and zero point there."""

    chunk: int
    codes: Buffer
    scales: Buffer
    zeros: Buffer


def decode_step(b: Builder, smallest_group: int) -> Embedding:
    network, bank = b.network, list[Vectors]()
    assert network.block_size
    current, embedding = _embed(b, min(smallest_group, network.hidden))
    x = normed(b, "L0.norm1", current, network.eps)
    for index, attention in enumerate(network.layers):
        layer, earlier = f"L{index}", current
        if index % network.block_size == 0:
            bank.append(current)
            earlier = 0.0
        output = (kda_layer if attention == "kda" else mla_layer)(b, f"{layer}.{attention}", x)
        current = _add_and_offer(b, f"{layer}.{attention}.o", (output, 1.0, earlier), bank, f"{layer}.res_mlp")
        x = _mixed(b, f"{layer}.res_mlp", f"{layer}.norm2")
        is_last = index == len(network.layers) - 1
        mix, norm = ("res_out", "final_norm") if is_last else (f"L{index + 1}.res_attn", f"L{index + 1}.norm1")
        current = _add_and_offer(b, *moe_layer(b, f"{layer}.moe", x, current), bank, mix)
        x = _mixed(b, mix, norm)
    b.send("head.logits", Target.LOGITS, b.matrix("head", x.activations), x.scale, finish=Finish.PICK)
    return embedding


def _add_and_offer(b: Builder, name: str, total: Operands, bank: list[Vectors], mix: str) -> Vectors:
    """A sub-layer's last step, whose result is also the last source of the next mix."""
    projection = b.compute(f"{mix}.proj", b.parameter(f"{mix}.proj", b.network.hidden))
    b.send(f"{mix}.query", Target.MIX_QUERY, *b.gained(projection, f"{mix}.norm.w"))
    for source in bank:
        b.send(f"{mix}.bank", Target.MIX_SOURCE, source)
    current = b.buffer(name, b.network.hidden)
    b.send(name, Target.MIX_LAST_SOURCE, *total, into=current)
    return current


def _mixed(b: Builder, mix: str, norm: str) -> Normed:
    mixed = b.compute(f"{mix}.mixed", Vectors(Source.MIX, b.network.hidden))
    b.anchor()
    return normed(b, norm, mixed, b.network.eps)


def _embed(b: Builder, chunk: int) -> tuple[Vectors, Embedding]:
    """A chunk's codes start on a row of their own, and its zero point on the fourth nibble after the one before."""
    hidden = b.network.hidden
    chunks, rows = hidden // chunk, b.rows(chunk)
    assert chunks == 1 or chunk % b.lanes == 0
    codes = Buffer("emb.q", "parameters", ceil_div(chunks * rows, NIBBLES_PER_PARAMETER))
    scales, zeros = (Buffer(name, "parameters", b.rows(chunks)) for name in ("emb.s", "emb.z"))
    nibbles = Vectors(Source.PARAMETER, chunk, chunks, codes, stride=rows, packing=Packing.NIBBLES, point=_NIBBLE_POINT)
    scale = b.compute("emb.scale", Vectors(Source.PARAMETER, chunks, buffer=scales, point=-SCALE_EXPONENT), waits=True)
    b.anchor()
    zero = replace(nibbles, buffer=zeros, scalar=True, stride=NIBBLES_PER_PARAMETER)
    row = b.buffer("emb.row", hidden)
    each_chunk = replace(row, length=chunk, repeats=chunks, stride=rows)
    offsets = b.compute("emb.offset", replace(zero, length=1), scale.elements())
    per_chunk = replace(offsets, scalar=True, stride=offsets.stride * b.lanes)
    b.compute("emb.row", nibbles, scale.elements(), per_chunk, subtract=True, into=each_chunk)
    return row, Embedding(chunk, codes, scales, zeros)
