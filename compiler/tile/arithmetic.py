"""Nodes that need only the vector engine, and those that bring tensors in."""

from dataclasses import replace

from ...hw.core.instructions import ROW, Finish
from ...hw.formats.blocks import ceil_div
from ..graph import Embed, Map, Parameter, Spread, Tensor, Total
from ..program import Buffer, Memory
from .rows import Stored
from .tiling import Tiling


def tile_embed(t: Tiling, node: Embed) -> None:
    t.image.embed(t.code, t.allocate(node.result).span(), keeps=t.placement.keeps_embedding)


def tile_parameter(t: Tiling, node: Parameter) -> None:
    tensor, rows = node.result, ceil_div(node.result.width, ROW)
    buffer = Buffer(tensor.name, Memory.SCRATCH, tensor.heads * rows * tensor.depth)
    t.stored[tensor] = Stored(buffer, tensor.width, tensor.heads, rows, stride=tensor.depth)
    t.image.load_parameter(t.code, node, buffer.span())


def tile_spread(t: Tiling, node: Spread) -> None:
    t.stored[node.result] = replace(t.stored[node.x], width=1, heads=node.result.heads, packed=True)


def tile_map(t: Tiling, node: Map) -> None:
    tensor, formula = node.result, node.formula
    fields = {"finish": Finish[node.function.upper()] if node.function else Finish.NONE, "subtract": formula.subtract}
    if formula.tensors and all(t.stored[each].packed for each in formula.tensors):
        result = t.stored[tensor] = t.scalars(tensor.name, tensor.heads, tensor.axis)
        terms = (formula.a, formula.b, formula.c)
        operands = (t.stored[each].flat.rows() if isinstance(each, Tensor) else each for each in terms)
        t.vector(tensor.name, result.flat.rows(), *operands, length=tensor.heads, **fields)
        return
    result = t.allocate(tensor, in_place=True)
    for heads in t.head_groups(tensor.heads):
        operands = t.accesses(formula, tensor.width, heads)
        t.vector(tensor.name, result.rows(heads), *operands, length=tensor.width, repeats=len(heads), **fields)


def tile_total(t: Tiling, node: Total) -> None:
    tensor, width = node.result, node.formula.result("").width
    is_apart, rank = t.apart(tensor.heads), max(t.chosen.get(each, 0) for each in node.formula.tensors)
    result = t.stored[tensor] = t.allocate(tensor) if is_apart else t.scalars(tensor.name, tensor.heads, tensor.axis)
    for heads in t.head_groups(tensor.heads):
        operands, rows = t.accesses(node.formula, width, heads), result.rows(heads) if is_apart else result.flat.rows()
        t.vector(tensor.name, rows, *operands, length=width, repeats=len(heads), finish=Finish.SUM, rank=rank)
