"""A model in K3's own form with a run of it, from a checkpoint or from a seed."""

import math
import re
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from ...hw.blocks import Floats
from ...hw.mx import FP4, MxBlocks, quantize_mx
from .config import LOW_RANK_EPS
from .description import Experts, Kda, Mla, Network

K3_MINI = Network(
    hidden=128,
    vocabulary=256,
    max_positions=1 << 20,
    layers=("kda", "kda", "kda", "mla"),
    kda=Kda(heads=2, head_dim=32, taps=4, decay_rank=32, gate_rank=None, decay_floor=-5.0),
    mla=Mla(
        heads=2, content_dim=32, extra_dim=16, value_dim=32, latent_dim=32, query_rank=64, gated=True, eps=LOW_RANK_EPS
    ),
    experts=Experts(count=8, chosen=2, width=32, shared=2, latent_dim=64, scale=1.0),
    block_size=2,
    dense_layers=1,
    dense_width=192,
    situ=(4.0, 25.0),
)


@dataclass(frozen=True)
class K3Workload:
    """With a `prompt_length`, later positions take the model's own argmax."""

    tensors: dict[str, Floats | MxBlocks]
    tokens: tuple[int, ...]
    prompt_length: int = 0

    @property
    def prompt(self) -> tuple[int, ...]:
        return self.tokens[: self.prompt_length or None]

    def values(self, name: str) -> Floats:
        tensor = self.tensors[name]
        return tensor.values() if isinstance(tensor, MxBlocks) else tensor

    def parameters(self) -> dict[str, Floats]:
        return {name: self.values(name) for name in self.tensors}


def is_routed(name: str) -> bool:
    return bool(re.search(r"\.moe\.e\d+\.", name))


def seeded_k3(
    network: Network, seed: int, positions: int, prompt_length: int = 0, *, packed_experts: bool = True
) -> K3Workload:
    """BF16 weights that give outputs of about unit size, and random tokens."""
    rng, tensors = np.random.default_rng(seed), dict[str, Floats | MxBlocks]()
    for name, shape in network.tensors():
        if name.endswith((".w", "kda.A")):
            values = rng.uniform(0.75, 1.25, shape)
        elif name.endswith((".bias", ".dtb")):
            values = rng.normal(0, 0.1 if name.endswith(".bias") else 1, shape)
        else:
            values = rng.normal(0, 1 if name == "emb" else 1 / math.sqrt(shape[-1]), shape)
        is_packed = packed_experts and is_routed(name)
        tensors[name] = (
            quantize_mx(values, FP4, "round-up") if is_packed else values.astype(ml_dtypes.bfloat16).astype(float)
        )
    return K3Workload(tensors, tuple(rng.integers(network.vocabulary, size=positions).tolist()), prompt_length)
