"""The code that looks up a token in a nano image's embedding, in memory or in a copy on the chip."""

from dataclasses import replace

from ...hw.core.instructions import (
    ELEMENT_BYTES,
    NIBBLE_WORDS,
    ROW,
    Element,
    Load,
    Operand,
    Rows,
    Source,
    Space,
    Vector,
)
from ...hw.formats.blocks import ceil_div
from ...hw.formats.floats import FloatFormat
from ...networks.nano import SCALE_EXPONENT
from ..expressions import Expression
from ..program import Buffer, Code, Memory, Span
from .nano_tensors import ROWS, normalize

# A step copies so many tokens' rows, which the port has time for beside the logits.
COPIED_TOKENS = 2 * ROW
_ROW_BYTES = ROW * ELEMENT_BYTES
_EACH_GROUP = replace(ROWS, element=Element.REPEAT)
_ZEROS = Load(space=Space.UINT8, record_bytes=1, step=1)
_SCALES = Load(space=Space.INT16, record_bytes=2, step=1, point=-SCALE_EXPONENT)


def _rows(name: str, count: int) -> Span:
    """Makes rows that no other buffer shares, so that no other engine has to wait for loads."""
    return Buffer(name, Memory.SCRATCH, count, persistent=True).span()


class Embedding:
    """`arrays` are the addresses of its codes, scales and zero points. `group` is the fewest channels in a group."""

    def __init__(self, code: Code, floats: FloatFormat, vocabulary: int, hidden: int, group: int) -> None:
        self._code, self._floats, self._vocabulary, self._hidden = code, floats, vocabulary, hidden
        self._scales, self._zeros = (_rows(name, ceil_div(hidden // group, ROW)) for name in ("emb.s", "emb.z"))
        self._codes = _rows("emb.q", ceil_div(hidden, ROW))
        sizes = {"q": vocabulary * hidden // 2 // _ROW_BYTES, "s": vocabulary // ROW, "z": vocabulary // ROW}
        self._kept = [_rows(f"kept emb.{part}", size) for part, size in sizes.items()]

    def read(self, arrays: list[Expression], token: Expression, result: Span, group: int) -> None:
        code, groups = self._code, self._hidden // group
        loads = (
            (replace(_ZEROS, records=groups), self._zeros),
            (replace(_SCALES, records=groups), self._scales),
            (Load(space=Space.NIBBLES, record_bytes=self._hidden // 2, step=1), self._codes),
        )
        for (load, span), address in zip(loads, reversed(arrays), strict=True):
            x = address + token * (load.records * load.record_bytes)
            code.add(code.command("emb", load, writes={"address": span}, x=x))
        for span in (self._zeros, self._scales):
            normalize(code, span.buffer.name, span, groups)
        own = replace(ROWS, repeat_step=group // ROW)
        centred = self._centring(own, group, groups)
        code.add(
            code.command("emb.centred", centred, reads={"a": self._zeros, "c": self._codes}, writes={"result": result})
        )
        self._scale(result, group)

    def copy(self, arrays: list[Expression], number: Expression) -> None:
        """Brings `COPIED_TOKENS` more rows to the chip, after `number` such copies. Each row is one group."""
        codes = Load(space=Space.SCRATCH, record_bytes=COPIED_TOKENS * self._hidden // 2, step=1)
        loads = (codes, *(replace(each, records=COPIED_TOKENS) for each in (_SCALES, _ZEROS)))
        for load, span, address in zip(loads, self._kept, arrays, strict=True):
            rows = span.stop * COPIED_TOKENS // self._vocabulary
            x = address + number * (load.records * load.record_bytes)
            self._code.add(self._code.command(span.buffer.name, load, writes={"address": span}, x=x, z=number * rows))

    def read_copy(self, token: Expression, result: Span) -> None:
        code, (codes, scales, zeros) = self._code, self._kept
        own = replace(ROWS, element=Element.REGISTER)
        for kept, span in ((zeros, self._zeros), (scales, self._scales)):
            vector = Vector(a=Operand(), b=Operand(), c=own, length=1, tokens=1)
            code.add(code.command(span.buffer.name, vector, reads={"c": kept}, writes={"result": span}, w=token))
        word = token * (self._hidden // ROW * NIBBLE_WORDS)
        for row in range(self._hidden // ROW):
            centred = replace(self._centring(replace(own, lane=row * NIBBLE_WORDS), ROW, 1), nibbles=True)
            reads, writes = {"a": self._zeros, "c": codes}, {"result": result.buffer.span(result.start + row, 1)}
            code.add(code.command("emb.centred", centred, reads=reads, writes=writes, w=word))
        self._scale(result, self._hidden)

    def _centring(self, codes: Operand, group: int, groups: int) -> Vector:
        minus_one = self._floats.pack(*self._floats.nearest(-1))
        terms = {"a": _EACH_GROUP, "b": Operand(source=Source.CONSTANT), "c": codes, "b_constant": minus_one}
        return replace(_by_groups(group, groups), **terms)

    def _scale(self, rows: Span, group: int) -> None:
        scaled = _by_groups(group, self._hidden // group)
        self._code.add(self._code.command("emb", scaled, reads={"a": rows, "b": self._scales}, writes={"result": rows}))


def _by_groups(group: int, groups: int) -> Vector:
    """Multiplies each group of channels by its own element."""
    own, result = replace(ROWS, repeat_step=group // ROW), Rows(row_step=1, repeat_step=group // ROW)
    return Vector(a=own, b=_EACH_GROUP, c=Operand(), result=result, length=group, repeats=groups, tokens=1)
