import json
import shutil

import numpy as np
import pytest

from kpugen.hw import InputError
from kpugen.networks import folders
from kpugen.networks.quality import compare, perplexity, windows_of
from kpugen.networks.reference.decoder import Decoder, decode
from kpugen.networks.sampling import Sampler, sampled_windows
from kpugen.networks.text import Tokenizer


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(folders.K3_TALES, tmp_path / "tales")


def check_against_torch(model, data, name, windows):
    expected = json.loads((data / name / "expected.json").read_text())
    tokens, logits = (np.load(data / name / f"{each}.npy") for each in ("tokens", "logits"))
    assert np.abs(model.logits(tokens.tolist()) - logits).max() < 5e-4
    text = windows_of(model.tokenizer.encode_file(data / "alice.txt"), windows)
    assert perplexity(model.logits, text) == pytest.approx(expected["perplexity"], rel=1e-4)
    for prompt, greedy in expected["greedy"].items():
        ids = model.tokenizer.encode(prompt)
        rows = decode(model.network, model.parameters, ids, len(greedy["ids"]) - 1)
        assert model.tokenizer.decode([*ids, *rows[len(ids) - 1 :].argmax(axis=1)]) == greedy["text"]


def test_k3_tales_gives_pytorchs_logits_perplexity_and_text(tales, data):
    check_against_torch(tales, data, "k3-tales", 16)


@pytest.mark.slow
def test_so_does_smollm2_by_its_name_on_the_hub(smollm2, data):
    check_against_torch(smollm2, data, "smollm2", 4)


def test_text_arrives_in_whole_characters(tales):
    texts = list(map(tales.tokenizer.incremental_decoder(), tales.tokenizer.encode("Café ☕ time")))
    assert "".join(texts) == "Café ☕ time" and "" in texts


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_text_as_windows_saves_it(tales, tmp_path, encoding):
    (tmp_path / "text").write_bytes("One line.\r\nAnd two.".encode(encoding))
    assert tales.tokenizer.encode_file(tmp_path / "text") == tales.tokenizer.encode("One line.\nAnd two.")


def test_a_tokenizers_saved_truncation_is_not_applied(tales, copy):
    saved = json.loads((copy / "tokenizer.json").read_text())
    saved["truncation"] = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    (copy / "tokenizer.json").write_text(json.dumps(saved))
    assert Tokenizer(copy, 1024).encode("Once upon a time") == tales.tokenizer.encode("Once upon a time")


def test_end_tokens_come_from_the_settings_for_generation_first(copy):
    assert Tokenizer(copy, 1024).ends == {2}
    (copy / "generation_config.json").write_text('{"eos_token_id": [7, 9]}')
    assert Tokenizer(copy, 1024).ends == {7, 9}


def test_a_tokenizer_that_is_foreign_damaged_or_missing(copy):
    with pytest.raises(InputError, match="the model has 10 tokens"):
        Tokenizer(copy, 10).encode("Alice")
    with pytest.raises(InputError, match="not UTF-8"):
        Tokenizer(copy, 1024).encode("caf\udce9")
    (copy / "tokenizer.json").write_text("version 1\noid sha256:0\n")
    with pytest.raises(InputError, match="is not a tokenizer"):
        Tokenizer(copy, 1024)
    (copy / "tokenizer.json").rename(copy / "tiktoken.model")
    with pytest.raises(InputError, match=r"has tiktoken\.model and no tokenizer\.json.*--tokens"):
        Tokenizer(copy, 1024)


@pytest.mark.parametrize(
    ("sampler", "shares"),
    [
        (Sampler(), [0.1, 0.6, 0.3]),
        (Sampler(0), [0, 1, 0]),
        (Sampler(0.5), [1 / 46, 36 / 46, 9 / 46]),
        (Sampler(top_p=0.7), [0, 2 / 3, 1 / 3]),
    ],
)
def test_sampling(sampler, shares):
    rng = np.random.default_rng(0)
    chosen = [sampler.choose(np.log([0.1, 0.6, 0.3]), rng) for _ in range(3000)]
    np.testing.assert_allclose(np.bincount(chosen, minlength=3) / 3000, shares, atol=0.03)


def test_sampled_text_follows_its_seed(tales):
    first, again, other = (sampled_windows(tales.network, tales.parameters, 1, 8, seed) for seed in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist()


def test_sequences_that_are_decoded_together_do_not_meet(tales):
    ids, decoder = np.array([[5, 9, 200], [700, 9, 31]]), Decoder(tales.network, tales.parameters, sequences=2)
    together = np.stack([decoder.extend(column) for column in ids.T.tolist()], axis=1)
    np.testing.assert_allclose(together, [tales.logits(each) for each in ids.tolist()], atol=1e-9)


def test_quality_of_known_distributions():
    def always(*probabilities):
        return lambda ids: np.tile(np.log(probabilities), (len(ids), 1))

    quality = compare(always(0.2, 0.8), always(0.75, 0.25), windows_of([1, 0, 0, 1, 0, 0, 1], length=3))
    assert (quality.perplexity, quality.float_perplexity) == pytest.approx((5, 4 / 3))
    assert quality.kl == pytest.approx(0.75 * np.log(0.75 / 0.2) + 0.25 * np.log(0.25 / 0.8))
    assert (quality.top1_agreement, quality.tokens) == (0, 4)
    with pytest.raises(InputError, match="300 tokens, and its windows of 256 need 512"):
        windows_of([0] * 300, 2)
