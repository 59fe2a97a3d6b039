"""The code that turns a nano image's integers into the vector engine's numbers."""

from dataclasses import replace

from ...hw.core.instructions import Operand, Rows, Source, Vector
from ..program import Code, Span

ROWS = Operand(source=Source.SCRATCH, row_step=1)


def normalize(code: Code, name: str, rows: Span, length: int, first: int = 0, step: int = 1) -> None:
    """A product keeps only its top bits, so an integer must first fill its mantissa."""
    source, result = replace(ROWS, address=first, row_step=step), Rows(address=first, row_step=step)
    vector = Vector(a=Operand(), b=Operand(), c=source, result=result, length=length, tokens=1)
    code.add(code.command(name, vector, reads={"c": rows}, writes={"result": rows}))
