"""A model in K3's own form with a run of it, from a checkpoint or from a seed."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..hw.formats.blocks import Floats
from ..hw.formats.mx import FP4, MxBlocks, quantize_mx
from .census import ROUTED
from .description import Layer, Network, Parameters
from .layers.dense import Dense
from .layers.experts import Experts
from .layers.kda import Kda
from .layers.mla import LOW_RANK_EPS, Mla
from .layers.spec import Use
from .tensor_files import bfloat16

Tensor = np.ndarray | MxBlocks
_ALL, _MOST_KEPT_FLOATS = slice(None), 1 << 27

_SITU = (4.0, 25.0)
_KDA = Kda(heads=2, head_dim=32, taps=4, decay_rank=32, gate_rank=None, decay_floor=-5.0)
_MLA = Mla(
    heads=2, content_dim=32, extra_dim=16, value_dim=32, latent_dim=32, query_rank=64, gated=True, eps=LOW_RANK_EPS
)
_EXPERTS = Experts(count=8, chosen=2, width=32, shared=2, latent_dim=64, scale=1.0, situ=_SITU)
K3_MINI = Network(
    hidden=128,
    vocabulary=256,
    max_positions=1 << 20,
    layers=(Layer(_KDA, Dense(192, _SITU)), Layer(_KDA, _EXPERTS), Layer(_KDA, _EXPERTS), Layer(_MLA, _EXPERTS)),
    block_size=2,
)


@dataclass(frozen=True)
class K3Workload:
    """With a `prompt_length`, later positions take the model's own argmax."""

    tensors: Mapping[str, Tensor]
    tokens: tuple[int, ...]
    prompt_length: int = 0

    @property
    def prompt(self) -> tuple[int, ...]:
        return self.tokens[: self.prompt_length or None]

    def values(self, name: str, rows: slice = _ALL) -> Floats:
        tensor = self.tensors[name]
        if isinstance(tensor, MxBlocks):
            return replace(tensor, codes=tensor.codes[rows], scales=tensor.scales[rows]).values()
        return tensor[rows].astype(np.float64)

    def parameters(self) -> Parameters:
        return _AsFloats(self)

    def digest(self) -> str:
        """Hashes the tensors' bytes."""
        total = hashlib.sha256()
        for tensor in self.tensors.values():
            for part in (tensor.codes, tensor.scales) if isinstance(tensor, MxBlocks) else (tensor,):
                total.update(part.tobytes())
        return total.hexdigest()


class _AsFloats(Parameters):
    """Keeps the tensors that it has converted, as long as they are few enough."""

    def __init__(self, workload: K3Workload) -> None:
        self._workload, self._kept, self._room = workload, dict[str, Floats](), _MOST_KEPT_FLOATS

    def __iter__(self) -> Iterator[str]:
        return iter(self._workload.tensors)

    def __len__(self) -> int:
        return len(self._workload.tensors)

    def __getitem__(self, name: str) -> Floats:
        tensors = self._workload.tensors
        if name == "head" and tensors[name] is tensors["emb"]:
            name = "emb"
        if name in self._kept:
            return self._kept[name]
        values = self._workload.values(name)
        if values.size <= self._room:
            self._kept[name], self._room = values, self._room - values.size
        return values


def seeded_k3(
    network: Network, seed: int, positions: int, prompt_length: int = 0, *, packed_experts: bool = True
) -> K3Workload:
    """BF16 weights that give outputs of about unit size, and random tokens."""
    rng, tensors = np.random.default_rng(seed), dict[str, Tensor]()
    for name, shape, role in network.tensors():
        if name.endswith(".w") or role.use == Use.SLOPES:
            values = rng.uniform(0.75, 1.25, shape)
        elif name.endswith((".bias", ".dtb")):
            values = rng.normal(0, 0.1 if name.endswith(".bias") else 1, shape)
        else:
            values = rng.normal(0, 1 if name == "emb" and not network.tied else 1 / math.sqrt(shape[-1]), shape)
        if role.use == Use.SLOPES:
            # A checkpoint holds its logarithm.
            tensors[name] = np.exp(np.log(values).astype(np.float32), dtype=np.float64)
        elif packed_experts and role.part == ROUTED:
            tensors[name] = quantize_mx(values, FP4, "round-up")
        elif name == "head" and network.tied:
            tensors[name] = tensors["emb"]
        else:
            tensors[name] = values.astype(bfloat16())
    return K3Workload(tensors, tuple(rng.integers(network.vocabulary, size=positions).tolist()), prompt_length)
