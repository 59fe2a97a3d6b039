"""A sequence's logits have the same bits however it is run."""

import random

import numpy as np
import pytest

from kpugen.flows import run
from kpugen.flows.chips.run_plans import Target
from kpugen.networks.layers.kda import Kda
from kpugen.networks.layers.mla import Mla
from kpugen.networks.variations import LLAMA_MINI, VERY_SMALL, restacked

# Heads that fill rows are tiled in another way than those that do not.
NETWORKS = [
    VERY_SMALL,
    restacked(VERY_SMALL, "mla", "kda").with_sizes(Kda, head_dim=32, decay_rank=32).with_sizes(Mla, value_dim=32),
    LLAMA_MINI,
]
ALONE = {"step_tokens": 1, "step_sequences": 1, "mac_batch": 1}
LENGTH = 38


@pytest.fixture(scope="module", params=NETWORKS, ids=["narrow heads", "whole rows", "Llama"])
def plain(request, small, folder_of):
    """A design, and one sequence on it that passes the first window, decoded one token at a time."""
    design = small.replace(model=str(folder_of(request.param)), mac_rows=32, mac_cols=4)
    prompt = random.Random(0).choices(range(50), k=LENGTH - 4)
    return design, run(design.replace(**ALONE), tokens=prompt, generate=4, engine="exact")


@pytest.mark.parametrize("seed", range(6))
def test_in_any_batch_and_chunks_with_any_residency(plain, seed, tmp_path):
    (design, wanted), rng = plain, random.Random(seed)
    design = design.replace(
        step_tokens=rng.choice([3, 7, 16, 40]),
        step_sequences=[1, 2, 5][seed % 3],
        mac_batch=rng.choice([1, 2, 8]),
        program="auto",
        state_kept_kib=[0, 999][seed % 2],
        weights_kept_kib=rng.choice([0, 5, 999]),
        port_bits=rng.choice([128, 1024]),
        vector_lanes=rng.choice([4, 32]),
    )
    placement = Target(design).compiled.placement
    assert (placement.keeps_state, placement.keeps_cache) == (seed % 2 == 1, seed == 3)

    others = [rng.choices(range(50), k=rng.randint(1, 6)) for _ in range(3)]
    place, cut = rng.randint(0, 3), rng.randint(LENGTH - 10, LENGTH - 6)
    prompts = [*others[:place], wanted.inputs[:-4], *others[place:]]
    together = run(design, tokens=prompts, generate=4, engine="exact")
    np.testing.assert_array_equal(together.sequences[place].logits, wanted.logits)

    first = run(design, tokens=wanted.inputs[:cut], engine="exact", save=tmp_path / "prefix")
    right = rng.randint(0, 3)
    drafts = [token if at < right else (token + 1) % 50 for at, token in enumerate(wanted.inputs[-4:])]
    options = {"tokens": wanted.inputs[cut:-4], "drafts": drafts, "generate": 4 - right}
    rest = run(design, resume=tmp_path / "prefix", engine="exact", **options)
    assert rest.accepted_drafts == right
    np.testing.assert_array_equal(np.vstack([first.logits, rest.logits]), wanted.logits)
