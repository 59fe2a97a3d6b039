"""The sizes that no chip takes."""

from ..inputs.errors import InputError
from ..networks.description import Network
from .graph import Attend, AttnRes, Choose, Convolve, DeltaRule, Graph, Product
from .images.image import Image

MAX_LAYERS, MAX_HIDDEN, MAX_WIDTH, MAX_HEADS, MAX_KDA_HEAD, MAX_TAPS = 256, 16_384, 1 << 20, 128, 256, 16
MAX_CHOSEN, MAX_SOURCES, MAX_EXPERT_MATRIX, MAX_ENTRY_ELEMENTS, MAX_KEPT_CACHE = 64, 64, 1 << 29, 1 << 20, 1 << 24


def _check(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"the model has {size:,} {name}, and a chip takes at most {limit:,}; give a smaller one")


def check_network(network: Network) -> None:
    _check("layers", len(network.layers), MAX_LAYERS)
    _check("hidden channels", network.hidden, MAX_HIDDEN)


def check_graph(graph: Graph, image: Image) -> None:
    entry = 0
    for node in graph.all_nodes():
        if isinstance(node, Attend | DeltaRule):
            _check("heads", node.result.heads, MAX_HEADS)
        _check("elements in its longest vector", node.result.heads * node.result.width, MAX_WIDTH)
        match node:
            case DeltaRule():
                _check("channels in a KDA head", node.result.width, MAX_KDA_HEAD)
            case Convolve():
                _check("taps", node.taps.depth, MAX_TAPS)
            case Choose():
                _check("experts per token", node.count, MAX_CHOSEN)
            case AttnRes():
                _check("AttnRes sources", len(node.sources), MAX_SOURCES)
            case Product() if node.weights.experts > 1:
                _check("weights in a matrix of an expert", node.result.width * node.x.width, MAX_EXPERT_MATRIX)
            case Attend():
                entry += sum(each.heads * each.width for each in node.cached)
    _check("elements in its attention cache for each position", entry, MAX_ENTRY_ELEMENTS)
    if not image.has_contexts:
        _check("elements in its attention cache", entry * image.network.max_positions, MAX_KEPT_CACHE)
