"""What an importer makes of a config."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..config import Settings
from ..description import Layer, Network


@dataclass(frozen=True)
class Imported:
    """`modules` are the names in its checkpoints that differ from Moonshot's.

    Its files keep the tensors whose names end in one of `float32` at that width. With `pads_slopes`, they pad a KDA
    layer's decay slopes to a head's size.
    """

    network: Network
    modules: Mapping[str, str] = field(default_factory=dict)
    float32: tuple[str, ...] = ()
    pads_slopes: bool = False


def plain_network(text: Settings, layers: list[Layer]) -> Network:
    """A network with plain residuals, from the keys that all families share."""
    return Network(
        hidden=text.size("hidden_size"),
        vocabulary=text.size("vocab_size"),
        max_positions=text.size("max_position_embeddings"),
        layers=tuple(layers),
        block_size=None,
        eps=text.number("rms_norm_eps", default=1e-6),
        tied=text.switch("tie_word_embeddings"),
    )
