"""AttnRes mixes."""

import math

from ...hw.core.instructions import Blend
from ..graph import AttnRes, Axis
from ..program import Buffer, Memory, Span
from .rows import Stored, Tokens
from .tiling import Tiling

_UNIT = Buffer("AttnRes unit", Memory.ORDER).span()


def tile_attnres(t: Tiling, node: AttnRes) -> None:
    unit, tensor = t.build.attnres, node.result
    assert unit
    query, sources = t.stored[node.query], [t.stored[each] for each in node.sources]
    if (unit.width, unit.eps) == (tensor.width, node.eps):
        _blend(t, tensor.name, query, sources, t.allocate(tensor))
        return

    # On a unit for another width or eps, zeros fill the width, and two factors make its norm the network's.
    factor = math.sqrt(unit.width * unit.eps / (tensor.width * node.eps))
    wide_query = t.temporary(f"{tensor.name}.query", unit.width)
    bank = t.temporary(f"{tensor.name}.sources", unit.width, len(sources), Axis.TOKENS)
    wide = [bank.head(at) for at in range(len(sources))]
    gains = [math.sqrt(tensor.width / unit.width), *[factor] * len(sources)]
    for given, padded, gain in zip([query, *sources], [wide_query, *wide], gains, strict=True):
        tokens = Tokens() if padded is wide_query else t.tokens
        t.vector(padded.buffer.name, padded.rows(), length=unit.width, tokens=tokens)
        t.vector(padded.buffer.name, padded.rows(), given.rows(), gain, length=tensor.width, tokens=tokens)
    mixed = t.temporary(tensor.name, unit.width, 1, Axis.TOKENS)
    _blend(t, tensor.name, wide_query, wide, mixed)
    t.vector(tensor.name, t.allocate(tensor).rows(), mixed.rows(), 1 / factor, length=tensor.width)


def _blend(t: Tiling, name: str, query: Stored, sources: list[Stored], result: Stored) -> None:
    """A single token's mix starts on the bank while the newest source is still being computed."""
    parts = [sources[:-1], sources[-1:]] if t.build.tokens == 1 else [sources]
    for part in parts:
        opens, closes = part is parts[0], part is parts[-1]
        blend = Blend(sources=len(part), first=0, query=0, result=0, row_step=result.stride, opens=opens, closes=closes)
        reads = {"first": Span(part[0].buffer, part[0].span().start, part[-1].span().stop)}
        reads |= {"query": query.span()} if opens else {}
        writes = {"unit": _UNIT} | ({"result": result.span()} if closes else {})
        t.code.add(t.code.command(name, blend, reads=reads, writes=writes, y=t.tokens.count))
