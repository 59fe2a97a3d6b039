"""Inputs that are past a stated limit, and every command that reads each. The tests use them too."""

import io
import json
import os
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kpugen.networks.nano import seeded_workload
from kpugen.networks.nano_image import HEADER_WORDS, write_image
from kpugen.networks.presets import KIMI_K3


class Refusal(NamedTuple):
    """Each command is tried with each value in place of its `{}`. A value comes with words that its message has."""

    what: str
    commands: tuple[str, ...]
    values: dict[str, str]

    def cases(self) -> list[tuple[list[str], str]]:
        return [
            (command.replace("{}", value).split(), words)
            for command in self.commands
            for value, words in self.values.items()
        ]


def _for_chips(words: str) -> tuple[str, ...]:
    plain = (f"{command} {words}" for command in ("generate", "verify", "synth", "predict", "run", "compile"))
    return (*plain, f"sweep {words} mac.queue=1,2")


_ENDLESS = {"/dev/zero": "device", "pipe": "pipe", "terabyte": "too large"}
_DEEP_JSON = {"deep.json": "nested over 64", "digits.json": "over 40 digits"}
_DEEP_TOML = {"deep.toml": "too large", "brackets.toml": "nested over 64", "dots.toml": "nested over 64"}
_CONFIGS = {"layers.json": "num_hidden_layers", "experts.json": "num_experts", **_DEEP_JSON}
_IMAGES = {"tokens.bin": "header gives", "layers.bin": "header gives", "wide.bin": "wide.bin"}
_TOKENS = {"claim.npy": "not a whole array", "many.txt": "over 1,048,576 tokens", "digits.txt": "ids are whole"}
_SYSTEM = "estimate kimi-k3 --device b300"

REFUSALS = (
    Refusal(
        "`rows=1000000000`, or 5,000 digits",
        (
            *(f"{command} mac rows={{}}" for command in ("generate", "verify", "synth", "predict")),
            *_for_chips("nano mac.rows={}"),
            "sweep mac rows={} cols=1,2",
            "estimate kimi-k3 --device mac rows={}",
        ),
        {"1000000000": "too large", "9" * 5000: "not a whole number"},
    ),
    Refusal(
        "an option of a billion",
        (
            *("run nano --generate {}", "predict nano --generate {}", "synth mac --clock-mhz {}"),
            *("inspect kimi-k3 --context {}", f"{_SYSTEM} --count {{}}"),
            *(f"sweep mac rows=1,2 --{option} {{}}" for option in ("budget", "workers", "confirm")),
            *("sweep mac rows=1..{}", "sweep kimi-k3 device=b300 count=8,16 batch={}"),
        ),
        {"1000000000": ""},
    ),
    Refusal(
        "TOML nested 100,000 deep, or with a huge number; endless",
        (*_for_chips("{}"), "estimate kimi-k3 --device {}", "sweep kimi-k3 device={} count=8,16"),
        {**_DEEP_TOML, "hex.toml": "over 40 digits", **_ENDLESS},
    ),
    Refusal(
        "a config with a billion layers or experts, nested 100,000 deep, or with a huge number",
        (*_for_chips("k3-mini model={}"), "inspect {}", "estimate {} --device b300", "checkpoint {} -o out"),
        _CONFIGS,
    ),
    Refusal(
        "a config within its own limits, but past a chip's",
        _for_chips("k3-mini model={}"),
        {"vast.json": "give a smaller one"},
    ),
    Refusal("a model that is endless", (*_for_chips("nano model={}"), "inspect {}"), _ENDLESS),
    Refusal(
        "a checkpoint whose header claims terabytes, or whose index is nested 100,000 deep",
        (*_for_chips("k3-mini model={}"), "run k3-mini program=memory --checkpoint {}"),
        {"header": "not a safetensors file", "tensor": "tensor", "index": "nested over 64"},
    ),
    Refusal(
        "a model of too many parameters to hold",
        ("checkpoint {} -o out", "run k3-mini model={}", "compile k3-mini model={} --write-image out"),
        {"kimi-k3": "too many to hold"},
    ),
    Refusal(
        "an image whose header claims terabytes; endless",
        ("run nano --image {}", "predict nano --image {}", "generate nano model={}"),
        {**_IMAGES, **_ENDLESS},
    ),
    Refusal(
        "tokens: an `.npy` header that claims terabytes, 8 million ids, a huge number; endless",
        (
            *("run nano --tokens {}", "predict nano --tokens {}", "compile nano --write-image out --tokens {}"),
            "run k3-mini program=memory --drafts {}",
        ),
        {**_TOKENS, **_ENDLESS},
    ),
    Refusal(
        "a saved prefix whose header claims terabytes; endless",
        ("run k3-mini program=memory --resume {}",),
        dict.fromkeys(("header/model.safetensors", *_ENDLESS), "not a whole"),
    ),
    Refusal(
        "a calibration or unit costs nested 100,000 deep; endless",
        (f"{_SYSTEM} --calibration {{}}", "predict mac --costs {}"),
        {"deep.json": "JSON", "digits.json": "JSON", "/dev/zero": "/dev/zero", "terabyte": "too large"},
    ),
    Refusal("a table of 200,000 rows; endless", ("calibrate {}",), {"rows.csv": "over 10,000 rows", **_ENDLESS}),
    Refusal("a Liberty file that is endless", ("synth mac --liberty {}", "fit-costs --liberty {}"), _ENDLESS),
)


def write_inputs(folder: Path) -> None:
    """The files that `REFUSALS` name. `terabyte` is sparse."""
    linear = KIMI_K3["text_config"]["linear_attn_config"]
    files = {
        "deep.json": '{"a":' * 100_000,
        "digits.json": f'{{"hidden_size": {"9" * 100_000}}}',
        "layers.json": _config(num_hidden_layers=10**9),
        "experts.json": _config(num_experts=10**9),
        "vast.json": _config(
            num_hidden_layers=1024,
            num_experts=16_384,
            hidden_size=1 << 24,
            linear_attn_config=linear | {"kda_layers": list(range(1, 1025)), "full_attn_layers": []},
        ),
        "deep.toml": "a = " + "[" * 100_000,
        "brackets.toml": "a = " + "[" * 60_000,
        "dots.toml": "a" + ".a" * 30_000 + " = 1",
        "hex.toml": f'design = "nano"\nmac.rows = 0x{"f" * 60_000}',
        "many.txt": "1 " * 8_000_000,
        "digits.txt": "9" * 1_000_000,
        "rows.csv": "device,count,batch,context,step_ms\n" + "b300,8,1,1,9\n" * 200_000,
        "claim.npy": _array_header((1 << 40,)),
        "tokens.bin": _image(tokens=2**32 - 1),
        "layers.bin": _image(layers=10**9),
        "wide.bin": _image(hidden=1 << 20, vocabulary=1 << 20, layers=32, experts=4096),
        **{f"{name}/config.json": _config() for name in ("header", "tensor", "index")},
        "header/model.safetensors": struct.pack("<Q", 1 << 42) + b"{}",
        "tensor/model.safetensors": _safetensors_header("language_model.model.embed_tokens.weight", 1 << 42),
        "index/model.safetensors.index.json": '{"weight_map":' * 100_000,
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    os.mkfifo(folder / "pipe")
    with (folder / "terabyte").open("wb") as file:
        file.truncate(1 << 40)


def _config(**changes: Any) -> str:
    return json.dumps(KIMI_K3["text_config"] | changes)


def _image(**words: int) -> bytes:
    image = bytearray(write_image(seeded_workload(0, 4)))
    for name, value in words.items():
        struct.pack_into("<I", image, 4 * HEADER_WORDS.index(name), value)
    return bytes(image)


def _array_header(shape: tuple[int, ...]) -> bytes:
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "<i8", "fortran_order": False, "shape": shape})
    return file.getvalue()


def _safetensors_header(name: str, size: int) -> bytes:
    header = json.dumps({name: {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    return struct.pack("<Q", len(header)) + header
