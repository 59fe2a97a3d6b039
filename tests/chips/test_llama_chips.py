"""The Llama family on the core. `make bench-llama` has SmolLM2."""

from dataclasses import replace

import numpy as np
import pytest

from kpugen.flows import run, verify
from kpugen.flows.chips.run_plans import Target
from kpugen.hw import load_design
from kpugen.hw.core.instructions import Engine
from kpugen.networks.layers.gqa import Gqa
from kpugen.networks.reference.decoder import cosine_gaps
from kpugen.networks.variations import LLAMA_MINI


@pytest.mark.parametrize("engine", ["exact", pytest.param("rtl", marks=pytest.mark.slow)])
def test_a_small_llama_gives_the_logits_of_transformers(data, engine):
    tokens, expected = (np.load(data / "llama-tiny" / f"{name}.npy") for name in ("tokens", "logits"))
    design = load_design("k3-mini", f"model={data / 'llama-tiny'}", "cache.window=32", "step.tokens=3")
    result = run(design, tokens=tokens.tolist(), engine=engine)
    assert result.passed and not result.warnings
    assert cosine_gaps(result.logits, expected).max() < 1e-6


@pytest.mark.parametrize(
    ("heads", "cache_heads", "head_dim", "step_tokens"),
    [(3, 3, 2, 1), (2, 1, 64, 1), (4, 1, 80, 3), (2, 2, 128, 4), (70, 7, 6, 2)],
)
def test_heads_of_any_size_and_grouping_agree_with_float(folder_of, heads, cache_heads, head_dim, step_tokens):
    network = replace(LLAMA_MINI, tied=False).with_sizes(Gqa, heads=heads, cache_heads=cache_heads, head_dim=head_dim)
    design = load_design("k3-mini", f"model={folder_of(network)}", f"step.tokens={step_tokens}")
    assert run(design, tokens=range(5), generate=1, engine="exact").worst_cosine_gap < 1e-6


@pytest.mark.slow
def test_batches_prefixes_and_drafts_keep_the_bits_in_rtl(small, folder_of, tmp_path):
    design, prompt = small.replace(model=str(folder_of(LLAMA_MINI))), list(range(33))
    wanted = run(design.replace(step_tokens=1, step_sequences=1), tokens=prompt, generate=4, engine="exact")
    batch = run(design, tokens=[[7], prompt, [2, 2]], generate=4, memory="stress")
    np.testing.assert_array_equal(batch.sequences[1].logits, wanted.logits)

    first = run(design, tokens=prompt[:30], save=tmp_path / "prefix")
    drafts = [wanted.inputs[33], (wanted.inputs[34] + 1) % LLAMA_MINI.vocabulary, 0]
    rest = run(design, resume=tmp_path / "prefix", tokens=prompt[30:], drafts=drafts, generate=3)
    assert (batch.passed, first.passed, rest.passed, rest.accepted_drafts) == (True, True, True, 1)
    np.testing.assert_array_equal(np.vstack([first.logits, rest.logits]), wanted.logits)


@pytest.mark.slow
def test_its_bench_passes_on_axi(small, folder_of):
    cases = verify(small.replace(model=str(folder_of(LLAMA_MINI)), bus="axi")).cases
    assert [case.failure for case in cases] == [None] * 8


def test_a_record_is_read_only_after_the_argmax_from_which_a_host_samples(folder_of):
    """With no state to store, nothing else holds the read back."""
    compiled = Target(load_design("k3-mini", f"model={folder_of(LLAMA_MINI)}")).compiled
    (read,) = (each for line, each in zip(compiled.lines, compiled.program, strict=True) if line.ends_step)
    assert read.waits[Engine.STORE] == 0


def test_its_chip_has_no_kda_and_no_attnres(folder_of):
    build = Target(load_design("k3-serve", f"model={folder_of(LLAMA_MINI)}")).compiled.build
    assert set(Engine) - set(build.engines) == {Engine.KDA, Engine.ATTNRES}
