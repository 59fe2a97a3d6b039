"""The attention cache: integers with a scale for each position, kept in the window or read into it."""

from dataclasses import dataclass, replace
from typing import Any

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
        """Of a position's integers and its scale, in memory."""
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


def append(t: Tiling, entries: dict[CachedHead, Stored], owed: dict[CachedHead, Stored]) -> None:
    """Adds each of the step's tokens to the cache, which is written through to memory if it has a place there.

    A scalar that is `owed` goes into the entry's scale.
    """
    rounding: dict[str, Any] = {"finish": Finish.FIX}
    tops, factors, integers, scales = ({} for _ in range(4))
    for cached, x in entries.items():
        name = cached.name
        top = tops[cached] = t.temporary(f"{name}.top", 1, 1, Axis.TOKENS)
        factor = factors[cached] = t.temporary(f"{name}.factor", 1, 1, Axis.TOKENS)
        t.vector(f"{name}.top", top.rows(), x.rows(), x.rows(), length=x.width, finish=Finish.MAX)
        t.vector(
            f"{name}.factor", factor.rows(), top.rows(), largest_integer(t) ** -2, _TINY, length=1, finish=Finish.RSQRT
        )
        if cached in owed:
            tops[cached] = t.temporary(f"{name}.top", 1, 1, Axis.TOKENS)
            t.vector(f"{name}.top", tops[cached].rows(), top.rows(), owed[cached].rows(), length=1)
            top = tops[cached]
        if t.image.has_contexts:
            integers[cached], scales[cached] = (t.temporary(name, width, 1, Axis.TOKENS) for width in (x.width, 1))
            t.vector(name, integers[cached].rows(), x.rows(), factor.scalars(), 0.5, length=x.width, **rounding)
            t.vector(f"{name}.scale", scales[cached].rows(), top.rows(), factor.rows(), length=1, finish=Finish.SUM)

    with t.each_token() as (run, offset):
        token, position = run.first + offset, run.position + offset
        for cached, x in entries.items():
            name, top, factor = cached.name, tops[cached], factors[cached]
            if t.placement.keeps_cache:
                at = {"tokens": Tokens(token), "w": position}
                lines = Access(cached.lines.span(), Operand(row_step=cached.rows))
                t.vector(
                    name, lines, x.rows(), factor.scalars(), 0.5, length=x.width, target=Target.WINDOW, **at, **rounding
                )
                reduction = {"length": 1, "finish": Finish.SUM, "target": Target.SHIFTED}
                t.vector(f"{name}.scale", cached.scales.rows(), top.rows(), factor.rows(), **at, **reduction)
            if t.image.has_contexts:
                record = Store(space=Space.CACHE, record_bytes=cached.arrays.record_bytes, step=x.stride)
                stores = record, replace(record, space=Space.SCRATCH, record_bytes=ELEMENT_BYTES)
                for store, rows, address in zip(
                    stores, (integers, scales), cached.addresses(run, position), strict=True
                ):
                    writes = {"written": cached.written, **CONTEXTS}
                    t.transfer(name, store, address, reads={"address": rows[cached].span()}, writes=writes, z=token)


def scales_at(cached: CachedHead, *, is_shifted: bool) -> Access:
    """If `is_shifted`, they start at the row in register w."""
    return replace(cached.scales, index=Index.REGISTER if is_shifted else Index.NONE).rows()
