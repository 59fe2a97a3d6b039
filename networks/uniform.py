"""A network in K3's form, whose layers of one type are all alike, as Moonshot's configs and release 0.1 state it."""

from dataclasses import asdict, dataclass
from typing import Any

from ..inputs.errors import InputError
from .description import Network, Spec
from .k3_workload import K3_MINI
from .layers.dense import Dense, Situ
from .layers.experts import Experts
from .layers.gqa import Gqa
from .layers.kda import Kda
from .layers.mla import Mla


@dataclass(frozen=True, kw_only=True)
class Uniform:
    """`layers` are the attention layers' prefixes. A missing type has its config's sizes, or k3-mini's."""

    layers: tuple[str, ...]
    kda: Kda
    mla: Mla
    experts: Experts
    dense_layers: int
    dense_width: int
    situ: Situ


def uniform(network: Network) -> Uniform:
    def only(kind: type[Spec]) -> Spec:
        stated = [each for each in network.stated if isinstance(each, kind)]
        specs = network.specs(kind) or stated or K3_MINI.specs(kind)
        if len(set(specs)) > 1:
            raise InputError(f"the model's {kind.__name__} layers differ in size; give one whose layers are alike")
        return specs[0]

    dense_layers = len(network.specs(Dense))
    if network.specs(Gqa):
        raise InputError("the model has grouped-query attention, which Moonshot's configs cannot state")
    if not all(isinstance(layer.feed_forward, Dense) for layer in network.layers[:dense_layers]):
        raise InputError("the model has a dense block after a layer of experts; give one whose dense layers are first")
    return Uniform(
        layers=tuple(layer.attention.prefix for layer in network.layers),
        kda=only(Kda),
        mla=only(Mla),
        experts=only(Experts),
        dense_layers=dense_layers,
        dense_width=only(Dense).width if dense_layers else 0,
        situ=only(Dense).situ if dense_layers else only(Experts).situ,
    )


def released_settings(network: Network) -> list[Any]:
    """Lists the settings that the tensors' shapes do not imply. Saved prefixes hash this list as it is."""
    try:
        alike = uniform(network)
    except InputError:
        # Release 0.1 ran no such model, so nothing stored depends on this form.
        return [network.eps, network.block_size, *map(asdict, network.specs())]
    rest = network.eps, alike.mla.eps, alike.situ, network.block_size, alike.kda.decay_floor
    weighting = [] if alike.experts.renormalizes else ["not renormalized"]
    return [*rest, alike.experts.chosen, alike.experts.scale, *weighting]
