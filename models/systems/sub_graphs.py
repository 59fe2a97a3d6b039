"""A network as the compiler's graph of each distinct sub-layer, which is all that a core's work depends on."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from ...compiler import graph as g
from ...compiler.layers.decoder import SUB_LAYERS, head
from ...compiler.layers.functions import Conventions, LayerBuilder, Normed
from ...compiler.passes.place import tensor_bytes
from ...hw.formats.blocks import ceil_div
from ...networks.description import Network
from ...networks.layers.experts import Experts
from ...networks.layers.gqa import Gqa
from ...networks.layers.spec import SubLayer


@dataclass(frozen=True)
class SubGraph:
    """It stands for the sub-layers at `places`, whose AttnRes mixes have so many `sources` on average.

    A head has no `spec`.
    """

    spec: SubLayer | None
    places: tuple[int, ...]
    sources: float
    nodes: tuple[g.Node, ...]

    @property
    def count(self) -> int:
        return len(self.places)

    @cached_property
    def small_bytes(self) -> int:
        """The bytes of its tensors other than matrices. An AttnRes mix adds two, each as wide as the first gain."""
        tensors = [node.result for node in self.nodes if isinstance(node, g.Parameter)]
        tensors += tensors[:1] * 2 * bool(self.sources)
        return sum(map(tensor_bytes, tensors))

    @cached_property
    def live_elements(self) -> int:
        """The most that one token has in the scratchpad at once, beside the residuals."""
        last_uses = {tensor: at for at, node in enumerate(self.nodes) for tensor in node.inputs}
        made = [
            (at, last_uses.get(node.result, at), node.result.heads * node.result.width)
            for at, node in enumerate(self.nodes)
            if node.result.axis == g.Axis.TOKENS and not isinstance(node, g.Logged | g.Logits | g.Half)
        ]
        return max(sum(size for first, last, size in made if first <= at < last) for at in range(len(self.nodes)))


@lru_cache(maxsize=32)
def sub_graphs(network: Network) -> tuple[SubGraph, ...]:
    """Gives the distinct sub-layers in the order of their first use, and then the head."""
    block, layers, sources = network.block_size, len(network.layers), Counter[SubLayer]()
    for index, layer in enumerate(network.layers if block else ()):
        sources[layer.attention] += (ceil_div(index, block or 1) + 1) * (index > 0)
        sources[layer.feed_forward] += ceil_div(index + 1, block or 1) + 1
    places = defaultdict[SubLayer, list[int]](list)
    for at, spec in enumerate(network.specs()):
        places[spec].append(at)
    graphs = [SubGraph(spec, (*own,), sources[spec] / len(own), _nodes(network, spec)) for spec, own in places.items()]
    return *graphs, SubGraph(None, (2 * layers,), ceil_div(layers, block) + 1 if block else 0, _nodes(network, None))


def _nodes(network: Network, spec: SubLayer | None) -> tuple[g.Node, ...]:
    def start() -> tuple[LayerBuilder, Normed]:
        b = LayerBuilder(Conventions(lambda _: 0.0, transposes=True, mxfp8=False), network.hidden, network.eps)
        return b, b.normed("norm.w", residual, network.eps)

    residual = g.Tensor("residual", network.hidden)
    b, x = start()
    if spec is None:
        head(b, network.vocabulary, x)
        return tuple(b.nodes)
    if isinstance(spec, Experts):
        spec = replace(spec, shared=ceil_div(spec.shared_width, spec.width))
    if type(spec) in SUB_LAYERS and not (isinstance(spec, Gqa) and spec.rotary is None):
        SUB_LAYERS[type(spec)](b, spec, x, residual)
        used = {tensor_name(node) for node in b.nodes if isinstance(node, g.Product)}
        if isinstance(spec, Experts) or used >= {name for name, *_ in _matrices(spec, network.hidden)}:
            return tuple(b.nodes)
    b, x = start()
    _stand_in(b, spec, x, residual)
    return tuple(b.nodes)


def tensor_name(product: g.Product) -> str:
    """Gives a product's matrix by the name that its sub-layer's spec has."""
    return product.weights.name.removeprefix(".")


def _matrices(spec: SubLayer, hidden: int) -> Iterator[tuple[str, int, int]]:
    for name, shape in spec.shapes(hidden).items():
        if spec.role(name).is_matrix(shape):
            yield name, shape[0], shape[1]


def _stand_in(b: LayerBuilder, spec: SubLayer, x: Normed, residual: g.Tensor) -> None:
    """For attention that no chip runs yet: its products, then its recurrence or caches, and then its way out."""
    work, width = spec.work(b.hidden), b.hidden
    latest = first = b.stage("input", b.whole(x))
    for name, outputs, inputs in _matrices(spec, b.hidden):
        if name == "o":
            width = inputs
        else:
            staged = first if inputs == b.hidden else b.add(g.Stage(g.Tensor(name, inputs), g.Formula(latest)))
            latest = b.product(name, staged, outputs)
    if state := work.recurrence:
        convolved = g.Tensor("conv", state.key_dim, ceil_div(state.history, 3 * state.key_dim))
        total = b.add(g.Convolve(convolved, latest, replace(convolved, axis=g.Axis.CONSTANT, depth=4)))
        latest = b.map("silu", total, b.sigmoid("conv", total))
        result = g.Tensor("state", state.value_dim, state.heads)
        latest = b.add(g.DeltaRule(result, latest, latest, latest, latest, latest))
    for each in reversed(work.attention):
        keys = g.Tensor("keys", each.key_dim, each.cache_heads)
        rest = each.cached // each.cache_heads - each.key_dim
        values = g.Tensor("values", rest, each.cache_heads) if rest else keys
        latest = b.add(g.Attend(g.Tensor("attention", each.value_dim, each.heads), (latest,), (keys,), values, 1))
    b.plus(b.product("o", b.add(g.Stage(g.Tensor("heads", width), g.Formula(latest))), b.hidden), residual)
