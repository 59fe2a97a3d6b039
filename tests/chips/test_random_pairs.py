"""Random networks on random chips, in the exact model. `make bench-random-pairs` has them in RTL."""

import numpy as np
import pytest

from kpugen.flows import run
from kpugen.flows.chips.run_plans import Target
from kpugen.flows.random_pairs import draw_pair
from kpugen.hw import InputError
from kpugen.networks.reference.decoder import Decoder

# None of these choices may change a bit.
PLAIN = {"step_tokens": 1, "step_sequences": 1, "mac_batch": 1, "mac_queue": 2, "vector_lanes": 4, "kda_lanes": 1}
PLAIN |= {"weights_kept_kib": 0, "state_kept_kib": 0, "port_bits": 128, "pipeline": 3, "memories_ports": 2}


def tolerance(design):
    """Of a logit, as a share of their RMS. A small network can magnify a rounding error several hundred times."""
    units = design.kda_vector_bits, design.kda_state_bits, design.attnres_vector_bits
    bits = min(design.mac.activation_bits, design.stored_cache_bits, *units)
    return 0.5 if design.expert_activations == "mxfp8" else min(0.5, 2.0 ** (10 - bits))


def float_errors(target, parameters, ids, logits):
    """For each position, up to the first at which a router is so near a tie that the chip may choose otherwise."""
    decoder = Decoder(target.network, parameters)
    expected = decoder.extend(ids)
    errors = np.abs(logits - expected).max(axis=1) / np.sqrt(np.mean(expected**2))
    for name, ranking in decoder.traces.items():
        if name.endswith("ranking") and (chosen := target.network.spec_of(name).chosen) < ranking.shape[1]:
            margins = -np.diff(-np.sort(-ranking), axis=1)[:, chosen - 1]
            errors = errors[: next(iter(np.flatnonzero(margins < tolerance(target.design) / 32)), None)]
    return errors


@pytest.mark.parametrize("seed", [*range(7), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(7, 40))])
def test_a_pair_has_a_plain_chips_bits_and_follows_the_reference(seed, tmp_path):
    pair = draw_pair(seed)
    if pair.refused_key:
        with pytest.raises(InputError, match=f"{pair.refused_key}=.*; choose"):
            pair.write(tmp_path)
        return
    design, sequences = pair.write(tmp_path), []
    for trial in pair.trials:
        result = pair.run(design, trial, engine="exact")
        assert (result.accepted_drafts or 0, result.saturations) == (trial.right_drafts, 0)
        for prompt, own in zip(trial.prompts, result.sequences, strict=True):
            assert len(own.inputs) == len(prompt) + trial.right_drafts + trial.generate
            assert trial.temperature or own.inputs == prompt + own.argmaxes[len(prompt) - 1 : -1]
            sequences.append((trial.before + own.inputs, own.logits))

    target = Target(design.replace(**PLAIN), pair.guest(design))
    plain = run(target.design, checkpoint=pair.guest(design), tokens=[ids for ids, _ in sequences], engine="exact")
    loaded = target.model.load(None, 0, 1)
    parameters = loaded.parameters() if pair.family == "nano" else target.model.quantized(target.image, loaded)
    for (ids, logits), wanted in zip(sequences, plain.sequences, strict=True):
        np.testing.assert_array_equal(logits, wanted.logits[-len(logits) :])
        assert float_errors(target, parameters, ids, wanted.logits).max(initial=0) < tolerance(design)
