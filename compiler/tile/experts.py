"""Choosing experts, and taking the tokens that chose each one through it."""

from collections.abc import Callable
from dataclasses import replace

from ...hw.core.instructions import NO_EXPERT, Element, Engine, Finish, Matrix, Op
from ..expressions import ZERO, Expression, Variable, of
from ..graph import Choose, Node, Route
from ..program import Buffer, Command, Fence, Memory, Statement, equal
from .rows import Tokens
from .tiling import PICKED, Tiling

# A score plus its bias fits this point, and one that was picked drops below all the others.
_RANKING_POINT, _ALREADY_PICKED = 25, -40.0
# Each expert of an unrolled layer holds a register.
_MOST_UNROLLED = 4
_LOADS, _RING = (Buffer(name, Memory.ORDER).span() for name in ("loads", "ring"))


def tile_choose(t: Tiling, node: Choose) -> None:
    name, count = node.result.name, node.result.width
    terms = t.stored[node.scores].rows(), 1.0, t.stored[node.bias].rows()
    fields = {"length": count, "finish": Finish.PICK, "point": _RANKING_POINT}
    t.vector(name, None, *terms, **fields)
    if node.count > 1:
        ranked = t.temporary(f"{name}.ranked", count, 1, node.result.axis)
        t.vector(f"{name}.ranked", ranked.rows(), *terms, length=count)
        for rank in range(1, node.count):
            t.vector(name, None, PICKED, _ALREADY_PICKED, ranked.rows(), rank=rank, **fields)
    t.chosen[node.result] = node.count


def tile_route(t: Tiling, node: Route, tile: Callable[[tuple[Node, ...]], None]) -> None:
    if t.pool:
        t.pool.open_layer(node)
    with t.code.into([]) as visits:
        _visit(t, node, tile)
    if t.pool:
        t.pool.fetch(node.count)
    t.code.add(*visits)


def _visit(t: Tiling, node: Route, tile: Callable[[tuple[Node, ...]], None]) -> None:
    code, all_tokens = t.code, t.tokens
    total = t.stored[node.result] = t.stored[node.initial]

    def search(variable: Variable, lowest: Expression) -> Expression:
        return code.read_picks(variable, Op.NEXT_EXPERT, node.count, x=lowest, y=all_tokens.count)

    def through(expert: Expression, tokens: Tokens) -> list[Statement]:
        t.expert, t.tokens = expert, tokens
        with code.into([]) as body:
            tile(node.body)
            terms = t.stored[node.output].rows(), t.stored[node.weights].elements(Element.REGISTER), total.rows()
            t.vector(node.result.name, total.rows(), *terms, length=total.width, w=expert)
        t.expert, t.tokens = ZERO, all_tokens
        return body

    if t.build.tokens == 1 and node.count <= _MOST_UNROLLED:
        # Only a sequence with a context can have its sums formed by a chip of several tokens, in ascending order.
        experts = list[Expression]()
        for rank in range(node.count):
            variable, lowest = Variable("expert"), experts[-1] + 1 if experts else ZERO
            experts.append(
                search(variable, lowest) if t.image.has_contexts else code.read_picks(variable, Op.PICK, rank)
            )
        for expert in experts:
            code.add(*through(expert, all_tokens))
        return

    current, following, routed = Variable("expert"), Variable("following"), Variable("routed", typical=1)
    body = through(of(current), all_tokens if t.build.tokens == 1 else Tokens(count=of(routed), routed=True))
    loads = [each.weights for each in body if isinstance(each, Command) and each.weights]
    # Two experts' loads wait in the queue at once, and a full queue would hold up the products that empty it.
    loads = loads if 2 * len(loads) <= t.build.queue_depths[Engine.WEIGHTS] else []
    search(current, ZERO)
    code.add(Fence(), *map(_in_order, loads))
    with code.repeat_while(~equal(of(current), NO_EXPERT)):
        search(following, of(current) + 1)
        with code.when(~equal(of(following), NO_EXPERT)):
            code.add(*(_in_order(_for_another(load, current, following)) for load in loads))
        if t.build.tokens > 1:
            search(current, of(current))
            code.read_picks(routed, Op.ROUTED)
        code.add(*(_in_order(each) if loads and isinstance(each, Command) and each.weights else each for each in body))
        code.assign(current, of(following))


def _in_order(command: Command) -> Command:
    """Loads that are placed by hand, and their products, must keep the order of the ring."""
    order = _RING if isinstance(command.instruction, Matrix) else _LOADS
    return replace(command, weights=None, writes={**command.writes, "order": order})


def _for_another(load: Command, expert: Variable, other: Variable) -> Command:
    return replace(load, values={name: value.with_variable(expert, other) for name, value in load.values.items()})
