"""The attention cache: integers with a scale for each position, kept in the window or read into it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ...hw.core.instructions import ELEMENT_BYTES, ROW, Finish, Index, Load, Operand, Space, Store, Target
from ...hw.formats.blocks import ceil_div
from ..expressions import ZERO, Expression
from ..graph import Axis, Tensor
from ..images.image import CONTEXTS, Run
from ..passes.place import CacheArrays
from ..program import Buffer, Memory, Span, equal
from .rows import Access, Stored, Tokens
from .tiling import Tiling

# It stands in for a largest square of zero.
_TINY = 2.0**-100


def largest_integer(t: Tiling) -> float:
    """A little room is left for the error of the table of roots, and for rounding up."""
    return 2.0 ** (t.image.params.stored_cache_bits - 1) * (1 - 2.0**-10) - 1


@dataclass(frozen=True)
class CachedHead:
    """One head of a cached tensor. A value is its integer times its position's scale, over `largest_integer` squared.

    `lines` and `scales` hold every position if the cache is kept, and otherwise one window's.
    """

    name: str
    width: int
    arrays: CacheArrays
    lines: Buffer
    scales: Stored
    written: Span

    @property
    def rows(self) -> int:
        return ceil_div(self.width, ROW)

    def addresses(self, run: Run, position: Expression) -> tuple[Expression, Expression]:
        """Gives the addresses in memory of a position's integers and of its scale."""
        record_bytes, integers, scales = self.arrays
        return (
            run.cache + run.capacity * integers + position * record_bytes,
            run.cache + run.capacity * scales + position * ELEMENT_BYTES,
        )


def cached_head(t: Tiling, tensor: Tensor, head: int, window: int) -> CachedHead:
    name, is_kept = f"{tensor.name}.cache", t.placement.keeps_cache
    blocks = ceil_div(t.image.network.max_positions if is_kept else window, ROW)
    lines = Buffer(name, Memory.WINDOW, blocks * ceil_div(tensor.width, ROW), persistent=is_kept)
    scales = Stored(Buffer(f"{name}.scales", Memory.SCRATCH, blocks, persistent=is_kept), blocks * ROW, 1, blocks)
    written = Buffer(name, Memory.ORDER).span()
    cached = CachedHead(name, tensor.width, t.placement.cache_arrays[tensor, head], lines, scales, written)

    def arrive(run: Run) -> None:
        with t.code.when(~equal(run.position, 0)):
            load(t, cached, run, ZERO, run.position)

    if is_kept:
        t.arrivals[tensor, head] = arrive
    return cached


def load(t: Tiling, cached: CachedHead, run: Run, first: Expression, count: Expression) -> None:
    """Scales are read past the last position, and are masked where they are used."""
    integers, scales = cached.addresses(run, first)
    reads = {"written": cached.written}
    records = Load(space=Space.CACHE, records=0, record_bytes=cached.arrays.record_bytes, step=cached.rows)
    row = Load(space=Space.SCRATCH, record_bytes=cached.scales.width * ELEMENT_BYTES, step=1)
    t.transfer(cached.name, records, integers, reads=reads, writes={"address": cached.lines.span()}, y=count)
    t.transfer(cached.name, row, scales, reads=reads, writes={"address": cached.scales.span()})


class _Entry(NamedTuple):
    """The step's new vectors `x`. Each is multiplied by its `factor` and rounded, and has the scale `top * factor`."""

    x: Stored
    top: Stored
    factor: Stored


def append(t: Tiling, vectors: dict[CachedHead, Stored], owed: dict[CachedHead, Stored]) -> None:
    """Adds each of the step's tokens to the cache, which is written through to memory if it has a place there.

    A scalar that is `owed` goes into the entry's scale.
    """
    entries, records = dict[CachedHead, _Entry](), dict[CachedHead, tuple[Stored, Stored]]()
    for cached, x in vectors.items():
        entries[cached] = _entry(t, cached.name, x, owed.get(cached))
        if t.image.has_contexts:
            records[cached] = _rounded(t, cached.name, entries[cached])
    with t.each_token() as (run, offset):
        token, position = run.first + offset, run.position + offset
        for cached, entry in entries.items():
            if t.placement.keeps_cache:
                _keep(t, cached, entry, token, position)
            if cached in records:
                _store(t, cached, records[cached], token, cached.addresses(run, position))


def _entry(t: Tiling, name: str, x: Stored, owed: Stored | None) -> _Entry:
    top, factor = (t.temporary(f"{name}.{part}", 1, 1, Axis.TOKENS) for part in ("top", "factor"))
    t.vector(f"{name}.top", top.rows(), x.rows(), x.rows(), length=x.width, finish=Finish.MAX)
    terms = top.rows(), largest_integer(t) ** -2, _TINY
    t.vector(f"{name}.factor", factor.rows(), *terms, length=1, finish=Finish.RSQRT)
    if not owed:
        return _Entry(x, top, factor)
    scaled = t.temporary(f"{name}.top", 1, 1, Axis.TOKENS)
    t.vector(f"{name}.top", scaled.rows(), top.rows(), owed.rows(), length=1)
    return _Entry(x, scaled, factor)


def _rounded(t: Tiling, name: str, entry: _Entry) -> tuple[Stored, Stored]:
    """Puts the entry's integers and its scale in the scratchpad."""
    x, top, factor = entry
    integers, scale = (t.temporary(name, width, 1, Axis.TOKENS) for width in (x.width, 1))
    t.vector(name, integers.rows(), x.rows(), factor.scalars(), 0.5, length=x.width, finish=Finish.FIX)
    t.vector(f"{name}.scale", scale.rows(), top.rows(), factor.rows(), length=1, finish=Finish.SUM)
    return integers, scale


def _keep(t: Tiling, cached: CachedHead, entry: _Entry, token: Expression, position: Expression) -> None:
    (x, top, factor), name = entry, cached.name
    vector = partial(t.vector, tokens=Tokens(token), w=position)
    lines, scales = Access(cached.lines.span(), Operand(row_step=cached.rows)), cached.scales.rows()
    vector(name, lines, x.rows(), factor.scalars(), 0.5, length=x.width, finish=Finish.FIX, target=Target.WINDOW)
    vector(f"{name}.scale", scales, top.rows(), factor.rows(), length=1, finish=Finish.SUM, target=Target.SHIFTED)


def _store(
    t: Tiling, cached: CachedHead, rounded: tuple[Stored, Stored], token: Expression, places: tuple[Expression, ...]
) -> None:
    integers = Store(space=Space.CACHE, record_bytes=cached.arrays.record_bytes, step=rounded[0].stride)
    scale = replace(integers, space=Space.SCRATCH, record_bytes=ELEMENT_BYTES)
    writes = {"written": cached.written, **CONTEXTS}
    for store, rows, address in zip((integers, scale), rounded, places, strict=True):
        t.transfer(cached.name, store, address, reads={"address": rows.span()}, writes=writes, z=token)


def scales_at(cached: CachedHead, *, is_shifted: bool) -> Access:
    """If `is_shifted`, they start at the row in register w."""
    return replace(cached.scales, index=Index.REGISTER if is_shifted else Index.NONE).rows()
