"""Prompts, sampling and stopping."""

import contextlib
import io
import json
import shutil
import string

import numpy as np
import pytest

from kpugen.cli import main
from kpugen.flows import run
from kpugen.hw import InputError, load_design
from kpugen.hw.designs import design_toml
from kpugen.inputs.messages import printable
from kpugen.networks.sampling import Sampler

LETTERS = f" {string.ascii_letters[:49]}"
KEEPS_STATE = {"program": "auto", "state_kept_kib": 999}
PROMPTS = ["once upon", "a", "time and", "so", "on"]


def spelt(ids):
    return "".join(LETTERS[each] for each in ids)


def plainly(design, ids, generate=0):
    return run(design, tokens=ids, generate=generate, engine="exact")


@pytest.fixture(scope="module")
def greedy(lettered):
    """What follows the first prompt, by a run that no host steers."""
    return plainly(lettered, list(map(LETTERS.index, PROMPTS[0])), 6)


@pytest.mark.parametrize("engine", ["rtl", "exact", "float"])
def test_a_prompt_is_heard_a_token_at_a_time(lettered, engine):
    heard = []
    result = run(lettered, prompt="ab c", generate=3, engine=engine, on_text=heard.append)
    unsteered = run(lettered, tokens=[1, 2, 0, 3], generate=3, engine=engine)
    assert result.passed and (result.inputs, result.decode) == (unsteered.inputs, unsteered.decode)
    assert "".join(heard) == result.sequences[0].text == spelt(result.inputs) and list(map(len, heard)) == [5, 1, 1]


@pytest.mark.parametrize(("engine", "changes"), [("rtl", {}), ("exact", KEEPS_STATE)])
def test_sequences_sample_and_stop_each_by_itself(lettered, engine, changes):
    design, ends = lettered.replace(**changes), range(1, 50, 6)
    result = run(design, prompt=PROMPTS, generate=3, temperature=2, top_p=0.9, stop=ends, seed=5, engine=engine)
    assert result.passed and {each.stopped_at is None for each in result.sequences} == {True, False}
    for at, (prompt, sequence) in enumerate(zip(PROMPTS, result.sequences, strict=True)):
        np.testing.assert_array_equal(sequence.logits, plainly(design, sequence.inputs).logits)
        rng = np.random.default_rng([5, at])
        *taken, last = (Sampler(2, 0.9).choose(row, rng) for row in sequence.logits[len(prompt) - 1 :])
        assert sequence.text == prompt + spelt(taken) == spelt(sequence.inputs) and not set(taken) & set(ends)
        assert sequence.stopped_at == (None if len(taken) == 3 else last) and sequence.stopped_at in (None, *ends)


def test_the_models_end_token_stops_a_prompt_and_no_ids(lettered, greedy, tmp_path):
    given, end = len(PROMPTS[0]), greedy.inputs[-3]
    folder = shutil.copytree(lettered.model, tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": end}))
    design = lettered.replace(model=str(folder), **KEEPS_STATE)
    result = run(design, prompt=PROMPTS[0], generate=6, engine="exact", save=tmp_path / "prefix")
    length = greedy.inputs.index(end, given)
    assert (result.inputs, result.sequences[0].stopped_at) == (greedy.inputs[:length], end)
    rest = run(design, resume=tmp_path / "prefix", generate=len(greedy.inputs) - length, engine="exact")
    np.testing.assert_array_equal(rest.logits, greedy.logits[length:])


def test_a_stop_text_is_never_heard(lettered, greedy):
    generated, heard = spelt(greedy.inputs[len(PROMPTS[0]) :]), []
    stops = [generated[2:5], generated[:2] + "never"]
    result = run(lettered, prompt=PROMPTS[0], generate=6, stop=stops, engine="exact", on_text=heard.append)
    assert "".join(heard) == result.sequences[0].text == PROMPTS[0] + generated.partition(stops[0])[0]


def with_tokenizer(design, tmp_path, **changes):
    file = shutil.copytree(design.model, tmp_path / "model") / "tokenizer.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    return design.replace(model=str(file.parent))


def test_a_special_token_stops_a_sequence_by_its_name(lettered, greedy, tmp_path):
    given = len(PROMPTS[0])
    end = next(each for each in greedy.inputs[given:] if each not in greedy.inputs[:given])
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    vocabulary = {"<end>" if at == end else letter: at for at, letter in enumerate(LETTERS)}
    model, mark = {"type": "BPE", "vocab": vocabulary, "merges": []}, {"id": end, "content": "<end>", "special": True}
    design = with_tokenizer(lettered, tmp_path, model=model, added_tokens=[mark | flags])
    (sequence,) = run(design, prompt=PROMPTS[0], generate=6, stop=["<end>", "\udcff"], engine="exact").sequences
    assert (sequence.inputs, sequence.stopped_at) == (greedy.inputs[: greedy.inputs.index(end)], end)


def test_a_text_that_the_tokenizer_cannot_encode_is_refused(lettered, tmp_path):
    design = with_tokenizer(lettered, tmp_path, model={"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "?"})
    with pytest.raises(InputError, match=r"tokenizer\.json cannot encode the text"):
        run(design, prompt="b", engine="float")


def test_a_top_p_of_one_samples(lettered):
    plain, whole, warm = (
        run(lettered, prompt="a", generate=8, engine="float", **options).inputs
        for options in ({}, {"top_p": 1}, {"temperature": 1})
    )
    assert plain != whole == warm


def test_the_command_prints_to_a_stream_with_no_encoding(lettered):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = main(["run", "k3-mini", f"model={lettered.model}", "--engine=float", "--prompt=ab", "--prompt=cd"])
    assert status == 0 and printed.getvalue().startswith("ab\n") and "sequence 1: cd" in printed.getvalue()


def test_the_command_prints_the_text_once(lettered, greedy, tmp_path, capsys):
    (file := tmp_path / "design.toml").write_text(design_toml(lettered))
    words = ["run", str(file), "--engine", "exact", "--prompt", PROMPTS[0], "--generate", "6"]
    assert main(words) == 0
    assert (printed := capsys.readouterr().out).startswith(f"{spelt(greedy.inputs)}\n") and "Text" not in printed
    assert main([*words, "--stop", str(greedy.argmaxes[len(PROMPTS[0]) - 1]), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sequences"][0]["text"] == PROMPTS[0]
    assert printable("a\x1b[2J\né", "ascii") == "a?[2J\n?"


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        ("k3-mini", {"prompt": "a"}, "no tokenizer; choose model=k3-tales"),
        ("nano", {"temperature": 1}, "only a chip for a checkpoint can sample"),
        ("k3-mini model=k3-tales", {"prompt": ""}, "has no tokens"),
        ("k3-mini model=k3-tales", {"prompt": [5, 6]}, "give ids as tokens"),
        ("k3-mini model=k3-tales", {"prompt": "a", "tokens": [1]}, "one kind or the other"),
        ("k3-mini model=k3-tales", {"prompt": "a", "drafts": [1]}, "drafts are checked against argmaxes"),
        ("k3-mini model=k3-tales", {"prompt": "a b " * 99}, "raise cache.positions"),
        ("k3-mini", {"stop": 256}, "an id from 0 to 255"),
        ("k3-mini", {"stop": [""]}, "cannot stop at"),
        ("k3-mini", {"temperature": float("nan")}, "temperature of nan"),
        ("k3-mini", {"top_p": 0}, "top-p of 0"),
    ],
)
def test_bad_input_is_named(words, options, message):
    with pytest.raises(InputError, match=message):
        run(load_design(*words.split()), **options)


@pytest.mark.slow
def test_k3_tales_writes_pytorchs_continuations_in_rtl(data):
    expected = json.loads((data / "k3-tales" / "expected.json").read_text())["greedy"]
    result = run(load_design("k3-mini", "model=k3-tales"), prompt=list(expected), generate=32)
    assert result.passed and not result.warnings
    assert [{"ids": list(each.inputs), "text": each.text} for each in result.sequences] == list(expected.values())
