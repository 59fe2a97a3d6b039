"""What rotary positions need: each token's angles, and the halves of heads."""

from dataclasses import replace

from ...hw.core.instructions import ELEMENT_BYTES, ROW, Load, Space
from ..graph import Half, Turns
from .tiling import Tiling


def tile_turns(t: Tiling, node: Turns) -> None:
    result = t.allocate(node.result)
    size = result.heads * result.head_rows * ROW * ELEMENT_BYTES
    load = Load(space=Space.SCRATCH, record_bytes=size, step=result.stride)
    reads, writes = {"offset": t.image.table_of(node, size).span()}, {"address": result.span()}
    with t.each_token() as (run, offset):
        position, token = run.position + offset, run.first + offset
        t.code.add(t.code.command(node.result.name, load, reads=reads, writes=writes, x=position * size, z=token))


def tile_half(t: Tiling, node: Half) -> None:
    """Nothing moves: the result steps over the other half's rows."""
    x = t.stored[node.x]
    t.stored[node.result] = replace(x.head(node.first), heads=node.result.heads, head_rows=2 * x.head_rows)
