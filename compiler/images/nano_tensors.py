"""The code that turns a nano image's integers into the vector engine's numbers."""

from dataclasses import replace

from ...hw.core.chip import ChipParams
from ...hw.core.instructions import ROW, Element, Load, Operand, Rows, Source, Space, Vector
from ...hw.formats.blocks import ceil_div
from ...hw.formats.floats import FloatFormat
from ...networks.nano import SCALE_EXPONENT
from ..expressions import Expression
from ..program import Buffer, Code, Memory, Span

_ROWS = Operand(source=Source.SCRATCH, row_step=1)


def normalize(code: Code, name: str, rows: Span, length: int, first: int = 0, step: int = 1) -> None:
    """A product keeps only its top bits, so an integer must first fill its mantissa."""
    source, result = replace(_ROWS, address=first, row_step=step), Rows(address=first, row_step=step)
    vector = Vector(a=Operand(), b=Operand(), c=source, result=result, length=length, tokens=1)
    code.add(code.command(name, vector, reads={"c": rows}, writes={"result": rows}))


def dequantize_row(
    code: Code, params: ChipParams, arrays: list[Expression], token: Expression, rows: Span, hidden: int, group: int
) -> None:
    """`arrays` are the addresses of the embedding's codes, scales and zero points."""
    groups, form = hidden // group, FloatFormat(params.float_bits)
    scales, zeros = (Buffer(name, Memory.SCRATCH, ceil_div(groups, ROW)).span() for name in ("emb.s", "emb.z"))
    loads = (
        (Load(space=Space.UINT8, records=groups, record_bytes=1, step=1), zeros),
        (Load(space=Space.INT16, records=groups, record_bytes=2, step=1, point=-SCALE_EXPONENT), scales),
        (Load(space=Space.NIBBLES, record_bytes=hidden // 2, step=1), rows),
    )
    for (load, span), address in zip(loads, reversed(arrays), strict=True):
        x = address + token * (load.records * load.record_bytes)
        code.add(code.command("emb", load, writes={"address": span}, x=x))
    for span in (zeros, scales):
        normalize(code, span.buffer.name, span, groups)

    own, each_group = replace(_ROWS, repeat_step=group // ROW), replace(_ROWS, element=Element.REPEAT)
    result = Rows(row_step=1, repeat_step=group // ROW)
    scaled = Vector(a=own, b=each_group, c=Operand(), result=result, length=group, repeats=groups, tokens=1)
    centred = replace(
        scaled, a=each_group, b=Operand(source=Source.CONSTANT), c=own, b_constant=form.pack(*form.nearest(-1))
    )
    code.add(code.command("emb.centred", centred, reads={"a": zeros, "c": rows}, writes={"result": rows}))
    code.add(code.command("emb", scaled, reads={"a": rows, "b": scales}, writes={"result": rows}))
