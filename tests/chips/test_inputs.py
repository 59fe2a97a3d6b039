"""What `run` and a chip's design accept, and how they refuse the rest."""

import io
import json
import os
import struct
from pathlib import Path

import numpy as np
import pytest

from kpugen.cli import main
from kpugen.flows import generate, run
from kpugen.hw import ChipParams, InputError, load_design
from kpugen.hw.designs import design_toml
from kpugen.networks.nano import seeded_workload
from kpugen.networks.nano_image import HEADER_WORDS, read_header, write_image


def with_word(image, address, word):
    return image[:address] + struct.pack("<I", word) + image[address + 4 :]


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        b"3 14 159",
        b"\xef\xbb\xbf3\r\n14\r\n\r\n159\r\n",
        b"[3, 14, 159]\n",
        b'"3";"14";"159";',
        "3,14,159".encode("utf-16"),
        npy(np.array([[3, 14, 159]], ">u2")),
        npy(np.array([3.0, 14.0, 159.0])),
    ],
)
def test_tokens_are_read_as_people_save_them(tmp_path, content):
    (tmp_path / "ids").write_bytes(content)
    result = run("nano", tokens=tmp_path / "ids", generate=2, engine="float")
    assert result.inputs == (3, 14, 159, *result.argmaxes[2:4])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "has no tokens"),
        (b"3 512", "holds '512'; ids are whole numbers from 0 to 511"),
        (b"3 -1", "holds '-1'"),
        (b"hello world", "holds 'hello'"),
        (b"1.5", "holds '1.5'"),
        (b"\x80\x81", "not UTF-8 text"),
        (b"1 " * 65, "65 tokens and 0 more pass the model's 64 positions"),
        (npy(np.zeros((2, 3, 2), int)), r"has the shape \(2, 3, 2\)"),
        (npy(np.arange(9))[:-8], "not a whole array"),
        (npy(np.array([{}])), "not a whole array"),
        (npy(np.array([True])), "holds 'true'"),
    ],
)
def test_bad_tokens_are_named(tmp_path, content, message):
    (tmp_path / "ids").write_bytes(content)
    with pytest.raises(InputError, match=message):
        run("nano", tokens=tmp_path / "ids", logits=tmp_path / "out.npy")
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize(
    ("word", "value", "message"),
    [
        ("magic", 0, "not a nano image"),
        ("tokens_again", 9, "gives both 4 and 9 tokens"),
        ("logits_row_bytes", 16, "does not suit the logits"),
        ("logits_address", 2**31, "before the end of its logits"),
        ("logits_address", 4192, "logits region overlaps another"),
        ("argmax_address", 4196, "on a multiple of 16"),
        ("descriptors", 300, "has 300 arrays"),
        ("hidden", 192, "fill whole groups of 128"),
    ],
)
def test_a_bad_image_is_refused_before_any_build(tmp_path, word, value, message):
    image = with_word(write_image(seeded_workload(0, 4)), 4 * HEADER_WORDS.index(word), value)
    (tmp_path / "image.bin").write_bytes(image)
    with pytest.raises(InputError, match=f"image.bin: .*{message}"):
        run("nano", image=tmp_path / "image.bin")


def test_a_zero_point_past_15_is_refused(tmp_path):
    image = write_image(seeded_workload(0, 4))
    (address,) = struct.unpack_from("<I", image, read_header(image)[1].descriptor_address + 2 * 16 + 4)
    (tmp_path / "image.bin").write_bytes(with_word(image, address, 16))
    with pytest.raises(InputError, match=r"emb\.z holds a zero point of 16"):
        run("nano", image=tmp_path / "image.bin")


def test_an_image_of_another_model_names_the_fix(tiny):
    with pytest.raises(InputError, match=r"hidden 8, not 64;.* add 'model=.*Tiny Modèl.bin"):
        run("nano", image=tiny.model)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run mac", "mac is a unit, and only a chip decodes; choose nano, nano-lite"),
        ("run nano --generate 64", "choose a whole number from 0 to 63"),
        ("run nano --image missing.bin", "cannot read missing.bin"),
        ("run nano model=.", "cannot read config.json"),
        ("run nano --logits .", "is a folder"),
        ("run nano --engine exact --profile", "has no profile"),
        ("run nano mac.rows=48", "mac.rows=48 is not a power of two; choose a power of two from 32 to 256"),
        ("run nano rows=64", "did you mean mac.rows?"),
        ("run nano port.bits=4096", "port.bits=4096 is too large"),
        ("run nano vector.lanes=64", "is more than mac.rows=32"),
        ("run nano mac.activations=mxfp8", "choose int8 to int24"),
        ("generate kda --drop-in", "only a chip can be a drop-in"),
        ("generate nano --drop-in --top mine", "always msh_chip_top"),
        ("generate nano --drop-in port.bits=256", "nano-kpu's memory port"),
    ],
)
def test_bad_commands_name_the_cause(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_engines_without_cycles_need_no_file_and_agree(capsys, tmp_path):
    for engine in ("exact", "float"):
        words = ["run", "nano-lite", "--engine", engine, "--generate", "61", "--json", "--logits"]
        assert main([*words, str(tmp_path / "new" / engine)]) == 0
        result = json.loads(capsys.readouterr().out)
        assert (result["tokens"], result["cycles"], result["tokens_per_s"]) == (64, None, None)
    exact, reference = (np.load(tmp_path / "new" / engine) for engine in ("exact", "float"))
    np.testing.assert_allclose(exact, reference, atol=2e-3)


def test_a_chips_file_takes_tables_or_dotted_keys_and_finds_its_model_beside_it(tmp_path):
    (tmp_path / "chip.toml").write_text(
        'design = "Nano-Lite"\nmodel = "M/X.bin"\nmac.cols = 8\n[Weights]\nkept_kib = "All"\n'
    )
    design = load_design(tmp_path / "chip.toml", "KDA.lanes=2")
    changes = {"model": str(tmp_path / "M/X.bin"), "mac_cols": 8, "weights_kept_kib": 16_384, "kda_lanes": 2}
    assert design.choices == load_design("nano-lite").replace(**changes).choices


def test_a_drop_in_leaves_a_users_file_alone(tiny, tmp_path):
    (tmp_path / "rtl").mkdir()
    (tmp_path / "rtl" / "filelist.f").write_text("rtl/mine.v\n")
    (tmp_path / "rtl" / "mine.v").write_text("module mine; endmodule\n")
    with pytest.raises(InputError, match=r"filelist\.f was not written by kpugen"):
        generate(tiny, tmp_path, drop_in=True)
    assert len(list(tmp_path.rglob("*"))) == 3


def test_python_takes_numpy_ids():
    assert run(ChipParams(), tokens=np.array([1, 2]), engine="float").inputs == (1, 2)


def test_logits_never_replace_an_input_or_a_special_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("nano").write_bytes(image := write_image(seeded_workload(0, 2)))
    os.mkfifo("pipe")
    design = load_design("nano", "model=./nano")
    assert run(design, engine="float").tokens == 2
    for name, message in (("nano", "is also an input"), ("pipe", "not an ordinary file"), ("x" * 300, "too long")):
        with pytest.raises(InputError, match=message):
            run(design, engine="float", logits=name)
    assert (Path("nano").read_bytes(), Path("pipe").is_fifo()) == (image, True)


def test_any_model_path_survives_a_design_file(tmp_path):
    design = ChipParams(model=str(tmp_path / 'a "b"\\\x7f\n😀.bin'))
    (tmp_path / "chip.toml").write_text(design_toml(design), encoding="utf-8")
    assert load_design(tmp_path / "chip.toml").model == design.model
