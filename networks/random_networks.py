"""Small networks of every family that a chip runs, with random layers and sizes."""

from random import Random
from typing import Any

from .description import Layer, Network
from .layers.dense import Dense
from .layers.experts import Experts
from .layers.gqa import Gqa, Llama3Scaling, Rotary
from .layers.kda import Kda
from .layers.mla import LOW_RANK_EPS, Mla
from .nano import NanoShape, NanoSizes

MOST_POSITIONS = 160
_ROUND_SIZES = (8, 16, 32, 32, 64, 96, 128)


def _size(rng: Random, most: int, least: int = 1) -> int:
    """Sizes that fill rows are tiled in other ways than those that do not, so each kind has half of the draws."""
    rounded = [each for each in _ROUND_SIZES if each <= most]
    return rng.choice(rounded) if rng.random() < 0.5 else rng.randint(least, most)


def _even_size(rng: Random, most: int, least: int = 1) -> int:
    return (size := _size(rng, most, least)) + size % 2


def _experts_and_chosen(rng: Random) -> tuple[int, int]:
    count = rng.choice([1, 2, 3, 5, 8, 12, 37])
    return count, rng.randint(1, min(count, 6))


def random_kimi(rng: Random) -> Network:
    """Each way in which K3 differs from Kimi-Linear is drawn by itself."""
    situ, head_dim, (count, chosen) = rng.choice([None, (4.0, 25.0)]), _size(rng, 36), _experts_and_chosen(rng)
    kda = Kda(
        heads=rng.randint(1, 3),
        head_dim=head_dim,
        taps=rng.randint(1, 5),
        decay_rank=head_dim,
        gate_rank=rng.choice([None, head_dim]),
        decay_floor=rng.choice([None, -5.0]),
    )
    mla = Mla(
        heads=rng.randint(1, 5),
        content_dim=_size(rng, 40),
        extra_dim=_size(rng, 36),
        value_dim=_size(rng, 40),
        latent_dim=_size(rng, 70, 2),
        query_rank=rng.choice([None, _size(rng, 40, 2)]),
        gated=rng.random() < 0.5,
        eps=LOW_RANK_EPS,
    )
    experts = Experts(
        count=count,
        chosen=chosen,
        width=_size(rng, 40),
        shared=rng.randint(0, 2),
        latent_dim=rng.choice([None, _size(rng, 40, 2)]),
        scale=rng.choice([1.0, 2.446]),
        situ=situ,
    )
    layers, dense = rng.randint(1, 4), Dense(_size(rng, 150), situ)
    dense_layers = rng.choice([0, 1, 1, layers])
    return Network(
        **_ends(rng),
        layers=tuple(Layer(rng.choice([kda, mla]), dense if at < dense_layers else experts) for at in range(layers)),
        block_size=rng.choice([None, 1, 2, 3]),
    )


def random_llama(rng: Random) -> Network:
    cache_heads, scaling = rng.randint(1, 3), rng.choice([None, Llama3Scaling(factor=4, low=1, high=4, trained=32)])
    gqa = Gqa(
        heads=cache_heads * rng.randint(1, 3),
        cache_heads=cache_heads,
        head_dim=_even_size(rng, 70),
        rotary=Rotary(rng.choice([100.0, 10_000.0]), scaling),
    )
    layer = Layer(gqa, Dense(_size(rng, 150)))
    return Network(**_ends(rng), layers=(layer,) * rng.randint(1, 3), block_size=None)


def _ends(rng: Random) -> dict[str, Any]:
    return {
        "hidden": _size(rng, 140, 4),
        "vocabulary": _size(rng, 150, 2),
        "max_positions": MOST_POSITIONS,
        "eps": rng.choice([1e-6, 1e-5, 1e-3]),
        "tied": rng.random() < 0.3,
    }


def random_nano(rng: Random) -> NanoShape:
    """Its matrices' inputs are even in number and fill whole groups, as the format requires."""
    while True:
        layers, (experts, chosen) = rng.randint(1, 3), _experts_and_chosen(rng)
        sizes = NanoSizes(
            layers=layers,
            hidden=_even_size(rng, 128, 4),
            mla_heads=rng.randint(1, 3),
            mla_content=_size(rng, 40),
            mla_extra=_size(rng, 36),
            mla_value=_size(rng, 40),
            mla_latent=_even_size(rng, 70),
            kda_heads=rng.randint(1, 3),
            kda_head_dim=_even_size(rng, 36),
            taps=rng.randint(1, 5),
            experts=experts,
            top_k=chosen,
            shared_experts=rng.randint(0, 2),
            expert_width=_even_size(rng, 40),
            block_size=rng.randint(1, 3),
            vocabulary=_size(rng, 150, 2),
            max_positions=rng.choice([1, 7, 32, 40, 64, 100]),
        )
        shape = NanoShape(sizes, mla_mask=rng.randrange(1 << layers), group=rng.choice([32, 64, 128]))
        if not shape.misfit():
            return shape
