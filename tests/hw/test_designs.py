import codecs

import numpy as np
import pytest

from kpugen.hw import AttnResParams, InputError, KdaParams, MacParams, load_design
from kpugen.hw.designs import design_toml

VERSION_1_FILE = 'format_version = 1\ndesign = "mac"\nrows = 8\nweights = "int4"\nwide_weights = true\n'
ITS_DESIGN = MacParams(rows=8, weights="int4", wide_weights=True)


def test_overrides_change_a_preset():
    assert load_design("mac", "rows=8", "Weights=INT4", "wide_weights=on") == ITS_DESIGN
    assert load_design("attnres", "eps=1e-6").eps == 1e-6


@pytest.mark.parametrize(("key_dim", "lanes"), [(1, 1), (24, 24), (37, 37), (48, 24), (128, 32), (200, 40)])
def test_default_lanes_follow_the_head_size(key_dim, lanes):
    assert load_design("kda", f"key_dim={key_dim}").lanes == lanes


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("mac activations=int40", "mac: activations=int40 is too wide; choose int8 to int24, or mxfp8"),
        ("mac activations=int4", "too narrow"),
        ("mac activations=16", "activations=16 is not valid; choose int8"),
        ("mac rows=0", "rows=0 is too small; choose 1 to 1024"),
        ("mac rows=1000000000", "too large"),
        ("mac rows=" + "9" * 5000, "not a whole number"),
        ("mac rows=4.5", "not a whole number"),
        ("mac rows=true", "not a whole number"),
        ("mac rows=1024 cols=1024", "1,048,576; keep it at or under 65,536"),
        ("mac rows=1 cols=1024 batch=3", "3,072; keep it at or under 2,048"),
        ("mac row=4", "no parameter row; did you mean rows?"),
        ("mac self=4", "no parameter self"),
        ("mac rows", "write key=value"),
        ("mac weights=fp4", "choose int4, mxfp4 or both"),
        ("mac weights=mxfp4 wide_weights=true", "choose weights=int4 or weights=both"),
        ("kda key_dim=0", "key_dim=0 is too small"),
        ("kda key_dim=24 lanes=32", "such as 24"),
        ("kda key_dim=2 value_dim=2 lanes=8", "at most 4"),
        ("attnres width=4 lanes=8", "at most 4"),
        ("attnres eps=0", "too small"),
        ("attnres eps=nan", "not a number"),
        ("mca", "did you mean mac?"),
        ("missing.toml", "check the path"),
        (".", "cannot read"),
    ],
)
def test_bad_designs_name_cause_and_fix(words, message):
    with pytest.raises(InputError) as error:
        load_design(*words.split())
    assert message in str(error.value)


def test_parameter_objects_check_themselves():
    with pytest.raises(InputError, match="batch=65 is too large; choose 1 to 64"):
        MacParams(batch=65)


def test_numpy_integers_are_whole_numbers():
    assert MacParams(rows=np.int64(8)).rows == 8


@pytest.mark.parametrize(
    "saved",
    [
        VERSION_1_FILE.encode(),
        codecs.BOM_UTF8 + VERSION_1_FILE.replace("\n", "\r\n").encode(),
        VERSION_1_FILE.encode("utf-16"),
        VERSION_1_FILE.replace("rows", "Rows").replace("int4", "INT4").encode(),
        VERSION_1_FILE.partition("\n")[2].encode(),
    ],
)
def test_design_files_open_as_people_save_them(tmp_path, saved):
    (tmp_path / "design.toml").write_bytes(saved)
    assert load_design(tmp_path / "design.toml") == ITS_DESIGN


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b'design = "mac"\nrows = "eight"', "not a whole number"),
        (b"rows = 8", "does not say what it builds"),
        (b'design = "kad"', "did you mean kda"),
        (b'design = "mac"\nformat_version = 2', "upgrade kpugen"),
        (b'design = "mac"\nrows = 8\nROWS = 4', "twice"),
        (b'design = "mac"\nrows = ', "not valid TOML"),
        (b"a = " + b"[" * 30_000, "not valid TOML"),
        (b"\x80\x81", "not UTF-8"),
        (b"#" * 100_000, "too large"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_design_files(tmp_path, saved, message):
    (tmp_path / "design.toml").write_bytes(saved)
    with pytest.raises(InputError, match=message):
        load_design(tmp_path / "design.toml")


@pytest.mark.parametrize("design", [ITS_DESIGN, KdaParams(key_dim=6, state="stream"), AttnResParams(eps=1e-6)])
def test_written_design_files_read_back(tmp_path, design):
    (tmp_path / "design.toml").write_text(design_toml(design))
    assert load_design(tmp_path / "design.toml").model_dump() == design.model_dump()


@pytest.mark.parametrize("choice", ["kda.vector_bits=21", "attnres.vector_bits=22", "cache.bits=22"])
def test_nano_still_takes_the_widths_of_the_first_release(choice):
    assert load_design("nano", choice).vector_bits == 22
    with pytest.raises(InputError, match=r"more than vector\.bits"):
        load_design("nano", choice, "vector.bits=20")
