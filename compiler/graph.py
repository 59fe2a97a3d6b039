"""One step of a network as typed tensors and the nodes that give them. It says nothing of any chip."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

from ..networks.layers.gqa import Rotary

Function = Literal["exp2", "reciprocal", "rsqrt"]


class Axis(IntEnum):
    """What a tensor has one of for each. A result has the highest axis of its operands."""

    CONSTANT = 0
    TOKENS = 1
    ROUTED = 2


@dataclass(frozen=True, eq=False)
class Tensor:
    """`heads` vectors of `width` channels, each with `depth` values.

    As an operand, a single head serves all heads and a single channel all channels.
    """

    name: str
    width: int
    heads: int = 1
    axis: Axis = Axis.TOKENS
    depth: int = 1


Operand = Tensor | float


@dataclass(frozen=True)
class Formula:
    """`a * b ± c`, element by element."""

    a: Operand
    b: Operand = 1.0
    c: Operand = 0.0
    subtract: bool = False

    @property
    def tensors(self) -> list[Tensor]:
        return [each for each in (self.a, self.b, self.c) if isinstance(each, Tensor)]

    def result(self, name: str) -> Tensor:
        sizes = ((each.width, each.heads, each.axis) for each in self.tensors)
        width, heads, axis = map(max, zip(*sizes, strict=True))
        return Tensor(name, width, heads, axis)


@dataclass(frozen=True, eq=False)
class Node:
    result: Tensor
    part: str = dataclasses.field(default="", kw_only=True)

    @cached_property
    def inputs(self) -> list[Tensor]:
        return _tensors_in(tuple(value for name, value in vars(self).items() if name != "result"))


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, tuple):
        return [tensor for each in value for tensor in _tensors_in(each)]
    if isinstance(value, Formula):
        return value.tensors
    return value.inputs if isinstance(value, Node) else [value] if isinstance(value, Tensor) else []


@dataclass(frozen=True, eq=False)
class Embed(Node):
    """Each token's row of the embedding."""


@dataclass(frozen=True, eq=False)
class Turns(Node):
    """Two heads: the cosines and the sines of the angles by which each token's position turns the pairs of a head."""

    rotary: Rotary


@dataclass(frozen=True, eq=False)
class Parameter(Node):
    """The network's small tensor of the result's name. No value's size may pass `bound`."""

    bound: float | None = None


@dataclass(frozen=True, eq=False)
class Map(Node):
    formula: Formula
    function: Function | None = None


@dataclass(frozen=True, eq=False)
class Total(Node):
    """The sum over each head's channels."""

    formula: Formula


@dataclass(frozen=True, eq=False)
class Spread(Node):
    """The channels of `x` as heads of one channel."""

    x: Tensor


@dataclass(frozen=True, eq=False)
class Half(Node):
    """Every second head of `x`, from the `first` on."""

    x: Tensor
    first: int


@dataclass(frozen=True, eq=False)
class Stage(Node):
    """Rounds a formula to the inputs of products. If the result has one head, the formula's are joined end to end."""

    formula: Formula
    mxfp8: bool = False


@dataclass(frozen=True)
class Weights:
    """A matrix of the network. A routed expert's name has `{}` for its number, and there are `experts` of them."""

    name: str
    experts: int = 1


@dataclass(frozen=True, eq=False)
class Product(Node):
    """The matrix's rows go to the result's heads in turn. If `x` has heads too, each head multiplies its own.

    One that `steers` decides which matrices are read later.
    """

    x: Tensor
    weights: Weights
    steers: bool = dataclasses.field(default=False, kw_only=True)


@dataclass(frozen=True, eq=False)
class Logged(Node):
    """`x`, which a step of drafts also writes to their log. A replay has no `x`, and reads the log."""

    x: Tensor | None


@dataclass(frozen=True, eq=False)
class Convolve(Node):
    """A causal convolution along each sequence. The last of the `taps` takes the newest `x`."""

    x: Tensor
    taps: Tensor
    only_state: bool = False


@dataclass(frozen=True, eq=False)
class DeltaRule(Node):
    """KDA's recurrence along each sequence. `beta` has a channel for each head."""

    q: Tensor
    k: Tensor
    v: Tensor
    alpha: Tensor
    beta: Tensor
    only_state: bool = False


@dataclass(frozen=True, eq=False)
class Attend(Node):
    """Causal softmax attention. A score is `factor` times the sum of each of `queries` dotted with its `keys`.

    Keys and values are cached, once each. Where they have fewer heads than the queries, neighbours share one.
    `scales` pair any of the three with a scalar by which it has yet to be multiplied.
    """

    queries: tuple[Tensor, ...]
    keys: tuple[Tensor, ...]
    values: Tensor
    factor: float
    scales: tuple[tuple[Tensor, Tensor], ...] = ()

    @property
    def cached(self) -> tuple[Tensor, ...]:
        return tuple(dict.fromkeys((*self.keys, self.values)))


@dataclass(frozen=True, eq=False)
class AttnRes(Node):
    """A mix of the sources, weighted by the softmax of the query's dot products with their normed copies."""

    query: Tensor
    sources: tuple[Tensor, ...]
    eps: float


@dataclass(frozen=True, eq=False)
class Choose(Node):
    """One at each token's `count` highest of `scores + bias`, and zero elsewhere. Ties go to the lower index."""

    scores: Tensor
    bias: Tensor
    count: int


@dataclass(frozen=True, eq=False)
class Route(Node):
    """`initial`, plus `output` times its weight for each of a token's `count` chosen experts, in ascending order.

    `body` gives `output` for the tokens that chose one expert. Nothing else may use `initial`.
    """

    initial: Tensor
    chosen: Tensor
    count: int
    weights: Tensor
    body: tuple[Node, ...]
    output: Tensor


@dataclass(frozen=True, eq=False)
class Logits(Product):
    """A product that is multiplied by the scalar `scale` and written out, with its argmax."""

    scale: Operand = 1.0


@dataclass(frozen=True)
class Graph:
    """Nodes come after their inputs. `layer_outputs` are the residual after each layer."""

    nodes: tuple[Node, ...]
    layer_outputs: tuple[Tensor, ...] = ()

    def all_nodes(self) -> Iterator[Node]:
        for node in self.nodes:
            yield from node.body if isinstance(node, Route) else ()
            yield node

    def replay(self) -> "Graph":
        """Gives the nodes that take the recurrent state through logged tokens, and no others."""
        makers, nodes = {node.result: node for node in self.nodes}, dict[Tensor, Node]()

        def add(node: Node) -> None:
            for tensor in node.inputs:
                if tensor not in nodes:
                    add(replace(maker, x=None) if isinstance(maker := makers[tensor], Logged) else maker)
            nodes[node.result] = node

        for _, part in groupby(self.nodes, lambda node: node.part):
            members = list(part)
            # The recurrence takes longest, so it starts first. Its state does not depend on the query.
            for node in members:
                if isinstance(node, DeltaRule):
                    add(replace(node, q=node.k, only_state=True))
            for node in members:
                if isinstance(node, Convolve):
                    add(replace(node, only_state=True))
        return Graph(tuple(nodes.values()))


class GraphBuilder:
    """Names start with that of the current `part`."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.part, self._routed = "", list[Node]()

    def add(self, node: Node) -> Tensor:
        (self._routed if node.result.axis == Axis.ROUTED else self.nodes).append(replace(node, part=self.part))
        return node.result

    def name(self, name: str) -> str:
        return f"{self.part}.{name}"

    def take_routed(self) -> tuple[Node, ...]:
        """The nodes of routed tokens that were added since the last call, which are the body of a `Route`."""
        body, self._routed = tuple(self._routed), []
        return body

    def map(
        self,
        name: str,
        a: Operand,
        b: Operand = 1.0,
        c: Operand = 0.0,
        *,
        subtract: bool = False,
        then: Function | None = None,
    ) -> Tensor:
        formula = Formula(a, b, c, subtract)
        return self.add(Map(formula.result(self.name(name)), formula, then))

    def total(self, name: str, a: Tensor, b: Operand = 1.0) -> Tensor:
        return self.add(Total(replace(Formula(a, b).result(self.name(name)), width=1), Formula(a, b)))

    def stage(self, name: str, formula: Formula, *, joins: bool = False, mxfp8: bool = False) -> Tensor:
        result = formula.result(self.name(name))
        result = replace(result, width=result.width * result.heads, heads=1) if joins else result
        return self.add(Stage(result, formula, mxfp8))

    def product(self, name: str, x: Tensor, width: int, heads: int = 1, weights: Weights | None = None) -> Tensor:
        """By default the matrix has the result's name."""
        result = Tensor(self.name(name), width, heads, x.axis)
        return self.add(Product(result, x, weights or Weights(result.name)))

    def router(self, x: Tensor, experts: int) -> Tensor:
        result = Tensor(self.name("router"), experts)
        return self.add(Product(result, x, Weights(result.name), steers=True))

    def like(self, name: str, x: Tensor) -> Tensor:
        return replace(x, name=self.name(name))
