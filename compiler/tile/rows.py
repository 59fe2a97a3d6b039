"""How a tensor lies in the scratchpad, and the operands that reach it."""

from typing import NamedTuple

from ...hw.core.instructions import ROW, Element, Index, Operand, Source
from ...hw.formats.blocks import ceil_div
from ...hw.records import changed, record
from ..expressions import ONE, ZERO, Expression
from ..program import Buffer, Span


class Access(NamedTuple):
    """The operand's address counts from the start of the span."""

    span: Span
    operand: Operand


@record()
class Tokens:
    """The tokens that a command takes."""

    first: Expression = ZERO
    count: Expression = ONE
    routed: bool = False


@record()
class Stored:
    """Row r of head h is at `start + (h * head_rows + r) * stride`, plus the `index`.

    A tensor of one channel for each head may be `packed`: head h is then element h of one vector.
    """

    buffer: Buffer
    width: int
    heads: int
    head_rows: int
    stride: int = 1
    index: Index = Index.NONE
    start: int = 0
    packed: bool = False

    @property
    def flat(self) -> "Stored":
        """A packed tensor's elements as the channels of one head."""
        return changed(self, width=self.heads, heads=1, head_rows=ceil_div(self.heads, ROW), packed=False)

    def span(self, heads: range | None = None) -> Span:
        if self.packed:
            return self.flat.span()
        heads, size = heads if heads and self.heads > 1 else range(self.heads), self.head_rows * self.stride
        return self.buffer.span(self.start + heads.start * size, len(heads) * size)

    def only(self, heads: range) -> "Stored":
        """Gives some of its heads as a tensor of their own."""
        return changed(self, heads=len(heads), start=self.span(heads).start)

    def head(self, number: int) -> "Stored":
        return self.only(range(number, number + 1))

    def part(self, first: int, width: int) -> "Stored":
        """Some channels of a single head, from the start of a row."""
        return changed(self, start=self.start + first // ROW * self.stride, width=width, head_rows=ceil_div(width, ROW))

    def rows(self, heads: range | None = None) -> Access:
        """A head for each repeat."""
        repeat_step = self.head_rows * self.stride * (self.heads > 1 and len(heads or range(self.heads)) > 1)
        operand = Operand(source=Source.SCRATCH, index=self.index, row_step=self.stride, repeat_step=repeat_step)
        return Access(self.span(heads), operand)

    def scalars(self, heads: range | None = None) -> Access:
        """The first channel of a head for each repeat. Unless it is packed, that must be a single head."""
        operand = Operand(source=Source.SCRATCH, index=self.index, row_step=self.stride, element=Element.FIXED)
        if not self.packed or self.heads == 1:
            return Access(self.span(heads), operand)
        row, lane = divmod(heads.start if heads else 0, ROW)
        return Access(self.span(), changed(operand, element=Element.REPEAT, address=row * self.stride, lane=lane))

    def elements(self, element: Element) -> Access:
        """One channel of a single head, as `element` picks it."""
        return Access(self.span(), changed(self.rows().operand, element=element))


@record()
class Staged:
    """Inputs of products. Tile t of head h starts at line `(h * tiles + t) * tile_step`."""

    buffer: Buffer
    tiles: int
    tile_step: int

    def span(self, heads: range, first_tile: int = 0) -> Span:
        first = heads.start * self.tiles + first_tile
        return self.buffer.span(first * self.tile_step, (len(heads) * self.tiles - first_tile) * self.tile_step)
