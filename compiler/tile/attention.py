"""Attention on the array, a window of positions at a time, with the heads that share a cache as the batch."""

import math
from dataclasses import dataclass, replace
from functools import partial

from ...hw.core.instructions import ROW, Finish, Matrix, Operand, Target, Weights
from ...hw.formats.blocks import ceil_div, round_up
from ..expressions import ZERO, Expression, Variable
from ..graph import Attend, Axis, Formula, Stage, Tensor
from ..program import ALWAYS, Buffer, Memory, Scope, Span, below
from .cache import CachedHead, append, cached_head, largest_integer, load, scales_at
from .rows import Access, Stored, Tokens
from .tiling import Tiling

_LOWEST_SCORE = -(2.0**100)
# While the array works on one chunk of the heads, the vector engine works on another.
HEAD_CHUNKS = 4


@dataclass(frozen=True)
class _Chunk:
    """Heads that share their keys and values. With several windows, each token has a `highest` score and a `total`."""

    heads: range
    factors: tuple[Access | float, ...]
    keys: tuple[CachedHead, ...]
    values: CachedHead
    highest: Stored
    total: Stored
    # If there is one, the sums are left undivided, and this takes what they are to be multiplied by.
    share: Stored | None = None


@dataclass(frozen=True)
class _Window:
    """The `count` positions that a token sees. In a kept cache they start after so many `blocks` of ROW."""

    token: Tokens
    count: Expression
    blocks: Expression
    size: int
    is_only: bool


def tile_attend(t: Tiling, node: Attend) -> None:
    code, name, result = t.code, node.result.name, t.allocate(node.result)
    size = round_up(t.image.params.cache_window, ROW)
    is_only, most = t.image.position_limit <= size, t.image.network.max_positions
    size = min(size, round_up(most, ROW))
    cached = {(x, head): cached_head(t, x, head, size) for x in node.cached for head in range(x.heads)}
    scales = {x: t.stored[scale] for x, scale in node.scales}
    owed = {each: scales[x] for (x, _), each in cached.items() if x in scales}
    append(t, {each: t.stored[x].head(head) for (x, head), each in cached.items()}, owed)
    factors = _query_factors(t, node, scales)

    chunks, groups, batch = list[_Chunk](), max(x.heads for x in node.cached), t.build.mac.batch
    together = result.heads // groups
    step = round_up(ceil_div(result.heads, HEAD_CHUNKS), batch)
    for group in range(groups):
        *keys, values = (cached[x, group * x.heads // groups] for x in (*node.keys, node.values))
        for first in range(group * together, (group + 1) * together, step):
            heads = range(first, min(first + step, (group + 1) * together))
            sums = (t.scalars(f"{name}.{part}", len(heads), Axis.TOKENS) for part in ("highest", "total"))
            chunks.append(_Chunk(heads, factors, tuple(keys), values, *sums))

    if is_only and t.apart(result.heads) and t.build.mac.batch == 1 and _is_only_staged(t, node.result):
        share = Tensor(f"{name}.share", 1, result.heads)
        t.formulas[node.result], shares = Formula(node.result, share), t.allocate(share)
        chunks = [replace(chunk, share=shares.head(chunk.heads.start)) for chunk in chunks]

    for chunk in () if is_only else chunks:
        t.vector(f"{name}.highest", chunk.highest.flat.rows(), c=_LOWEST_SCORE, length=len(chunk.heads))
        t.vector(f"{name}.total", chunk.total.flat.rows(), length=len(chunk.heads))
        t.vector(name, result.rows(chunk.heads), length=result.width, repeats=len(chunk.heads))
    with (
        t.image.each_run(code) as run,
        code.scoped(Scope.WINDOW),
        code.count("window", run.position + run.count if most > size else 1, size) as index,
    ):
        start = index * size
        if not t.placement.keeps_cache:
            for each in cached.values():
                load(t, each, run, start, (run.position + run.count - start).at_most(size))
        # A token's number plus this is how many positions it sees from the window's start on.
        lead = code.held("lead", run.position + 1 - run.first - start)
        with code.through("token", run.first, run.count) as token:
            seen, blocks = lead + token, index * (size // ROW * t.placement.keeps_cache)
            # A token that comes before the window is left as it is. Its count has wrapped, if it is not zero.
            with code.when(below(seen - 1, most) if start.terms and run.count.terms else ALWAYS):
                count = code.assign(
                    Variable("positions", size // 2 if is_only else size * 3 // 4),
                    seen.at_most(size) if most > size else seen,
                )
                for chunk in chunks:
                    _attend(t, node, chunk, _Window(Tokens(token), count, blocks, size, is_only))
    for chunk in () if is_only else chunks:
        share = t.scalars(f"{name}.share", len(chunk.heads), Axis.TOKENS)
        _divide(t, name, result.rows(chunk.heads), result.rows(chunk.heads), chunk.total, share, result.width, t.tokens)


def _is_only_staged(t: Tiling, x: Tensor) -> bool:
    return isinstance(t.following, Stage) and t.following.formula == Formula(x) and t.last_uses[x] is t.following


def _query_factors(t: Tiling, node: Attend, scales: dict[Tensor, Stored]) -> tuple[Access | float, ...]:
    """What each query is multiplied by, so that scores are in units of ln 2."""
    name, factor = f"{node.result.name}.factor", node.factor / math.log(2) / largest_integer(t) ** 2
    factors = dict[Stored, Access]()
    for scale in dict.fromkeys(scales[query] for query in node.queries if query in scales):
        own = t.temporary(name, 1, 1, Axis.TOKENS)
        t.vector(name, own.rows(), scale.rows(), factor, length=1)
        factors[scale] = own.scalars()
    return tuple(factors[scales[query]] if query in scales else factor for query in node.queries)


def _share(t: Tiling, name: str, share: Stored, total: Stored, tokens: Tokens) -> None:
    terms = total.flat.rows(), largest_integer(t) ** 2
    t.vector(f"{name}.share", share.flat.rows(), *terms, length=total.heads, finish=Finish.RECIPROCAL, tokens=tokens)


def _divide(
    t: Tiling, name: str, result: Access, sums: Access, total: Stored, share: Stored, width: int, tokens: Tokens
) -> None:
    _share(t, name, share, total, tokens)
    t.vector(name, result, sums, share.scalars(), length=width, repeats=total.heads, tokens=tokens)


def _attend(t: Tiling, node: Attend, chunk: _Chunk, window: _Window) -> None:
    name, result, heads = node.result.name, t.stored[node.result], len(chunk.heads)
    # A command goes over each head's positions, over each head's channels, or over one scalar for each head.
    per_position = partial(t.vector, length=window.count, repeats=heads, tokens=window.token)
    per_channel = partial(t.vector, repeats=heads, tokens=window.token)
    per_head = partial(t.vector, length=heads, tokens=window.token)
    # The row before a head's scores holds its highest one so far, so that one reduction finds the new highest.
    with_highest = t.temporary(f"{name}.scores", window.size + ROW * (not window.is_only), heads)
    scores = replace(with_highest, start=int(not window.is_only))
    terms = _score(t, node, chunk, window, scores)
    highest, total, fade = (t.scalars(f"{name}.{part}", heads) for part in ("highest", "total", "fade"))
    # The highest is found from the same terms as the scores, so that it need not wait for them.
    if window.is_only:
        per_position(f"{name}.highest", highest.flat.rows(), *terms, finish=Finish.MAX, w=window.blocks)
    per_position(f"{name}.scores", scores.rows(), *terms, w=window.blocks)
    if not window.is_only:
        old, new = chunk.highest.flat.rows(), highest.flat.rows()
        per_channel(f"{name}.highest", with_highest.rows(), chunk.highest.scalars(), length=ROW)
        per_position(f"{name}.highest", new, with_highest.rows(), finish=Finish.MAX, length=window.count + ROW)
        per_head(f"{name}.fade", fade.flat.rows(), old, 1.0, new, subtract=True, finish=Finish.EXP2)
        per_head(f"{name}.highest", old, new)
    weights = scores.rows()
    per_position(f"{name}.weights", weights, scores.rows(), 1.0, highest.scalars(), subtract=True, finish=Finish.EXP2)
    per_position(f"{name}.total", total.flat.rows(), weights, finish=Finish.SUM)
    staged = _staging(t, f"{name}.weights", window.size, heads)
    scales = scales_at(chunk.values, is_shifted=window.blocks != ZERO)
    per_position(f"{name}.weights", staged, weights, scales, target=Target.REPEAT_VECTORS, w=window.blocks)
    sums = result.head(chunk.heads.start) if chunk.share else t.temporary(f"{name}.sums", result.width, heads)
    _multiply(t, f"{name}.sums", Weights.VALUES, chunk.values, window, staged.span, sums)
    context = result.rows(chunk.heads)
    if chunk.share:
        _share(t, name, chunk.share, total, window.token)
    elif window.is_only:
        _divide(t, name, context, sums.rows(), total, fade, result.width, window.token)
    else:
        running = chunk.total.flat.rows()
        per_head(f"{name}.total", running, running, fade.flat.rows(), total.flat.rows())
        per_channel(name, context, context, fade.scalars(), sums.rows(), length=result.width)


def _score(t: Tiling, node: Attend, chunk: _Chunk, window: _Window, scores: Stored) -> tuple[Access | float, ...]:
    """Gives the terms of the last multiply-add, which is left to the caller."""
    name, heads = f"{node.result.name}.scores", len(chunk.heads)
    vector = partial(t.vector, repeats=heads, tokens=window.token)
    dots = [scores, *(t.temporary(name, window.size, heads) for _ in chunk.keys[1:])]
    for query, factor, keys, own in zip(node.queries, chunk.factors, chunk.keys, dots, strict=True):
        staged, rows = _staging(t, f"{name}.query", query.width, heads), t.stored[query].rows(chunk.heads)
        vector(f"{name}.query", staged, rows, factor, length=query.width, target=Target.REPEAT_VECTORS)
        _multiply(t, name, Weights.KEYS, keys, window, staged.span, own)
    *earlier, last = (
        (own.rows(), scales_at(keys, is_shifted=window.blocks != ZERO), 0.0 if own is scores else scores.rows())
        for keys, own in zip(chunk.keys, dots, strict=True)
    )
    for terms in earlier:
        vector(name, scores.rows(), *terms, length=window.count, w=window.blocks)
    return last


def _staging(t: Tiling, name: str, inputs: int, heads: int) -> Access:
    """Makes room for each head's vector of the array's inputs."""
    groups = ceil_div(heads, t.build.mac.batch)
    buffer = Buffer(name, Memory.ACTIVATIONS, ceil_div(inputs, t.build.mac.rows) * groups)
    return Access(buffer.span(), Operand(row_step=groups))


def _multiply(
    t: Tiling, name: str, way: Weights, cached: CachedHead, window: _Window, inputs: Span, result: Stored
) -> None:
    matrix = Matrix(
        weights=way,
        line_step=cached.rows,
        inputs=cached.width if way == Weights.KEYS else 0,
        outputs=0 if way == Weights.KEYS else cached.width,
        vectors=result.heads,
        activations=0,
        tile_step=ceil_div(result.heads, t.build.mac.batch),
        result=0,
        row_step=1,
        vector_step=result.head_rows,
    )
    reads, writes = {"activations": inputs, "address": cached.lines.span()}, {"result": result.span()}
    t.code.add(t.code.command(name, matrix, reads=reads, writes=writes, z=window.count, w=window.blocks * cached.rows))
