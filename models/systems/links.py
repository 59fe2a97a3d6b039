"""What a pass sends between devices. A tensor-parallel group's devices are neighbours, and then a stage's."""

from dataclasses import dataclass, replace

import numpy as np

from ...networks.census import ROUTED, Routing
from .loads import SCAN_BYTES, ExpertLoad
from .passes import Pass, expert_group
from .points import Points, Values


@dataclass(frozen=True)
class Transfers:
    """`count` like collectives. Each doubles its reach in `link_steps` and `network_steps`; bytes are one device's."""

    count: Values | float
    link_steps: Values
    network_steps: Values
    link_bytes: Values
    network_bytes: Values
    is_exchange: bool = False


@dataclass(frozen=True)
class _Group:
    """Neighbouring devices: `local` in each of `nodes`."""

    local: Values
    nodes: Values

    @classmethod
    def of(cls, points: Points, ranks: Values) -> "_Group":
        layout = points.layout
        # Where groups do not tile the nodes, the worst placed starts this far into one.
        offset = (layout.per_node - np.gcd(ranks.astype(int), layout.per_node.astype(int))) * (ranks != layout.count)
        nodes = np.minimum(layout.nodes, np.ceil((offset + ranks) / layout.per_node))
        return cls(ranks / nodes, nodes)

    def gather(self, count: Values | float, size_bytes: Values) -> Transfers:
        """An all-gather or a reduce-scatter of `size_bytes` in all. A node's devices share its network traffic."""
        link, network = size_bytes * (1 - 1 / self.local), size_bytes / self.local * (1 - 1 / self.nodes)
        return Transfers(count, np.log2(self.local), np.log2(self.nodes), link, network)

    def scatter(self, count: Values | float, size_bytes: Values, copies: Values | float = 1) -> Transfers:
        """Each device sends `size_bytes`, evenly to all. Of the `copies` of an item, a node is sent at most one."""
        link = size_bytes * (1 - 1 / self.local)
        network = size_bytes * np.minimum(1 - 1 / self.nodes, (self.nodes - 1) / copies)
        return Transfers(count, np.log2(self.local), np.log2(self.nodes), link, network, is_exchange=True)


def transfers_of(points: Points, step: Pass, experts: ExpertLoad | None) -> list[tuple[str, Transfers]]:
    census, layout = points.model.census, points.layout
    token_bytes = step.sequences * step.tokens * points.assume.activation_bytes
    tensor = _Group.of(points, layout.tp)
    transfers = [("all-reduces", tensor.gather(2 * census.layers, 2 * token_bytes * census.hidden))]
    if points.hardware.is_cores.any() and (gathered := sum(weights.gathered for weights in census.weights)):
        # One after a layer's low-rank projections, one after its router, and one ahead of the way out of the latent.
        count = census.layers + (2 * census.routing.layers if census.routing else 0)
        gathers = tensor.gather(count * points.hardware.is_cores, token_bytes * gathered / count)
        transfers.append(("all-gathers", gathers))
    if census.routing and experts:
        transfers += _expert_transfers(points, step, census.routing, experts)
    if (layout.cp > 1).any():
        transfers += [("context exchanges", each) for each in _context_transfers(points, step, token_bytes)]

    crossings = np.minimum(layout.pp, layout.nodes) - 1
    one, handed = np.ones_like(crossings), token_bytes * census.hidden / layout.tp
    # A step's token also goes back from the last stage to the first.
    within = layout.pp - 1 - crossings + ((layout.pp > 1) & (crossings == 0))
    transfers.append(("pipeline hops", Transfers(within, one, 0 * one, handed, 0 * one)))
    transfers.append(("pipeline hops", Transfers(crossings + (crossings > 0), 0 * one, one, 0 * one, handed)))
    return transfers


def _expert_transfers(points: Points, step: Pass, routing: Routing, experts: ExpertLoad) -> list[tuple[str, Transfers]]:
    """Experts within a tensor-parallel group need no exchange: each rank has every token, and the all-reduce sums."""
    layout, assume, ranks = points.layout, points.assume, expert_group(points)
    group, values = _Group.of(points, ranks), experts.choices * routing.width
    count = np.where(ranks > layout.tp, routing.layers, 0)
    transfers = [
        ("expert exchanges", group.scatter(count, values * each, routing.chosen))
        for each in (assume.dispatch_bytes, assume.activation_bytes)
    ]
    if experts.excess.any():
        layer_bytes = sum(weights.size_bytes for weights in points.model.census.parts[ROUTED]) / routing.layers
        choices_each = (experts.choices + experts.excess) / experts.distinct
        copies = np.minimum(np.ceil(experts.excess / choices_each), np.ceil(routing.experts / layout.ep))
        size_bytes = copies * layer_bytes / routing.experts * layout.ep / ranks
        transfers.append(("expert copies", group.scatter(np.where(copies > 0, routing.layers, 0), size_bytes)))
    return transfers


def _context_transfers(points: Points, step: Pass, token_bytes: Values) -> list[Transfers]:
    """Queries are gathered and partial sums scattered. A prompt's recurrence also scans its segments' transitions."""
    census, layout = points.model.census, points.layout
    group, share = _Group.of(points, layout.cp), layout.cp / layout.tp
    transfers = [
        group.gather(attention.layers, token_bytes * attention.heads * share * width)
        for attention in census.attention
        for width in (attention.key_dim, attention.value_dim)
    ]
    if step.is_prompt and (state := census.recurrence):
        segment = state.heads * share * state.key_dim * (state.key_dim + state.value_dim) * SCAN_BYTES
        scan = group.gather(state.layers, segment * layout.cp)
        transfers.append(replace(scan, count=state.layers * (1 - points.hardware.is_cores)))
    return transfers
