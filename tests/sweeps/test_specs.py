"""Sweep files and words, as people write them."""

from pathlib import Path

import pytest

from kpugen.flows.sweeps.spec import read_spec
from kpugen.flows.sweeps.subject import Subject
from kpugen.hw import InputError

EXAMPLES = Path(__file__).parents[2] / "examples"
CLEAN = 'design = "kda"\nheads = 3\n[sweep]\nobjectives = ["area_mm2", "error"]\n[ranges]\nlanes = [4, 8, 16]\n'


@pytest.mark.parametrize(
    ("word", "values"),
    [
        ("rows=16,32, 64,16", (16, 32, 64)),
        ("ROWS = 4..64x4", (4, 16, 64)),
        ("rows=1,8..11", (1, 8, 9, 10, 11)),
        ("rows=8..24+7", (8, 15, 22)),
        ("rows=512..2k*2", (512, 1024, 2048)),
        ("rows=1k..4k+1k", (1024, 2048, 3072, 4096)),
        ("rows=0.5k..1.5Ki+0.5k", (512, 1024, 1536)),
        ("weights=INT4,both", ("int4", "both")),
        ("wide_weights=yes,no", (True, False)),
    ],
)
def test_values(word, values):
    assert list(read_spec("mac", [word], {}).ranges.values()) == [values]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n\r\n").encode(),
        CLEAN.upper().encode("utf-16"),
        b'design = "kda"\nsweep.objectives = "area, error"\nranges = {lanes = "4..16x2", heads = 3}\n',
        b'design = "kda"\nheads = 3\nlanes = [4, 8, 16]\nsweep = {objectives = ["Area", "error"]}\n',
    ],
)
def test_variants_of_a_file_give_the_same_sweep(tmp_path, content):
    (file := tmp_path / "a.toml").write_text(CLEAN)
    clean = read_spec(file, [], {})
    file.write_bytes(content)
    assert read_spec(file, [], {}) == clean and (clean.fixed, clean.ranges) == ({"heads": 3}, {"lanes": (4, 8, 16)})


def test_words_and_options_take_the_place_of_a_files():
    spec = read_spec(EXAMPLES / "nano-sweep.toml", ["mac.rows=64", "port.bits=128,256"], {"confirm": 0, "seed": None})
    assert (spec.fixed["mac.rows"], spec.ranges["port.bits"], spec.confirm, spec.budget > 0) == (
        64,
        (128, 256),
        0,
        True,
    )
    assert "mac.rows" not in spec.ranges


def test_the_examples_are_of_each_kind():
    specs = [read_spec(EXAMPLES / f"{name}-sweep.toml", [], {}) for name in ("mac", "nano", "k3")]
    assert [spec.kind for spec in specs] == ["unit", "chip", "system"]
    assert Path(specs[2].ranges["device"][-1]).is_file()
    assert read_spec(EXAMPLES / "quality-sweep.toml", [], {}).metrics[-2:] == ("perplexity", "kl")


@pytest.mark.parametrize(
    ("source", "words", "settings", "message"),
    [
        ("mac", [], {}, "nothing varies"),
        ("mac", ["row=1,2"], {}, "no parameter row; did you mean rows"),
        ("mac", ["rows=1,2", "Rows=3"], {}, "is not a new key"),
        ("mac", ["rows=1,,2"], {}, "rows holds ''"),
        ("mac", ["rows=9..1"], {}, "never gets from its start"),
        ("mac", ["rows=0..8x2"], {}, "never gets from its start"),
        ("mac", ["rows=1.5..3"], {}, "is not a range"),
        ("mac", ["rows=1..1000000000"], {}, "over 10,000 values"),
        ("mac", ["rows=1,2"], {"objectives": ["area"]}, "two or more objectives"),
        ("mac", ["rows=1,2"], {"objectives": ["area", "eror"]}, "did you mean error"),
        ("nano", ["mac.cols=1,2"], {"constraints": ["area = 2"]}, "is not a constraint"),
        ("nano", ["mac.cols=1,2"], {"constraints": ["area <= 2,500"]}, "decimals or thousands"),
        ("nano", ["mac.cols=1,2"], {"budget": 10**9}, "from 2 to 2,000,000"),
        ("nano", ["mac.cols=1,2"], {"name": "a\nb"}, "printable"),
        ("k3-mini", ["mac.cols=1,2"], {"windows": 2}, "serves a chip's perplexity or kl"),
        ("kimi-k3", ["count=8,16"], {}, "at least one device"),
        ("kimi-k3", ["device=b300,h200"], {"confirm": 1}, "only modelled"),
        ("nanno", ["mac.cols=1,2"], {}, "did you mean nano"),
    ],
)
def test_bad_words_are_refused(source, words, settings, message):
    with pytest.raises(InputError, match=message):
        read_spec(source, words, settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format_version = 2\n" + CLEAN, "upgrade kpugen"),
        ("confirm = 2\n" + CLEAN, r"move it under \[sweep\]"),
        (CLEAN.replace("objectives", "objective"), "did you mean objectives"),
        (CLEAN + "heads = [1, 2]\n", "both as fixed and as a range"),
        (CLEAN + "key_dim = [[1, 2]]\n", "key_dim holds"),
        (CLEAN + "key_dim = [1, inf]\n", "key_dim holds 'inf'"),
        (CLEAN + 'key_dim = [1, "1e999"]\n', "key_dim holds '1e999'"),
        ('device = "b300"\ncount = [8, 16]\nsweep.clock_mhz = 400\n', "a system has no clock_mhz"),
        (CLEAN.replace("objectives", 'memories = "modeled"\nobjectives'), "did you mean modelled"),
        (CLEAN + "key_dim = []\n", "has no values"),
        ("[ranges]\nrows = [1, 2]\n", "does not say what to sweep"),
        ("a" + ".a" * 20_000 + " = 1\n", "nested over 64 deep"),
        (CLEAN + "a.b.c.d.e.f = 1\n", "no parameter a.b.c.d.e.f"),
    ],
    ids=range(13),
)
def test_bad_files_are_refused(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_spec(tmp_path / "a.toml", [], {})


def test_texts_are_sent_to_workers_and_count_by_their_content(tmp_path):
    lines = ('design = "k3-mini"', 'sweep.text = "Book.txt"', 'sweep.objectives = ["kl", "speed"]')
    (tmp_path / "a.toml").write_text("\n".join((*lines, 'ranges."dense.calibration" = ["Sampled", "Other.txt"]')))
    spec, identities = read_spec(tmp_path / "a.toml", [], {}), []
    for book, other in ("ab", "ac", "bc"):
        (tmp_path / "Book.txt").write_text(book)
        (tmp_path / "Other.txt").write_text(other)
        identities.append(str(Subject.of(spec).identity(spec.choices_at([1]) | {"text": spec.text})))
    assert len(set(identities)) == 3 and spec.ranges["dense.calibration"][0] == "sampled"


def test_large_weights_are_sent_to_workers_only_if_they_are_needed(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with (tmp_path / "model.safetensors").open("wb") as weights:
        weights.truncate(1 << 30)
    words = [f"model={tmp_path}", "mac.cols=4,8"]
    (parcel,) = Subject.of(read_spec("k3-mini", words, {})).parcels.values()
    assert (parcel.entry, parcel.contents) == ("config.json", {"config.json": b"{}"})
    with pytest.raises(InputError, match="too large to send to workers; leave out error, perplexity, kl and --confirm"):
        Subject.of(read_spec("k3-mini", words, {"confirm": 1}))
