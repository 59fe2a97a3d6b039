import re
import tomllib
from pathlib import Path

import pytest

from kpugen import flows, reports
from kpugen.hw import load_design

ROOT = Path(__file__).parents[1]
LAYERS = ["inputs", "hw", "toolchain", "networks", "compiler", "models", "rtl_gen", "sim", "flows", "reports", "cli"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_only_to_earlier_layers(layer):
    for file in (ROOT / layer).rglob("*.py"):
        dots = len(file.relative_to(ROOT).parts)
        imported = set(re.findall(rf"^\s*from \.{{{dots}}}(\w+)", file.read_text(), re.M))
        assert imported <= set(LAYERS[: LAYERS.index(layer) + 1]), file


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [file.parent.relative_to(ROOT) for layer in LAYERS for file in (ROOT / layer).rglob("__init__.py")]
    assert sorted(listed) == sorted(".".join(["kpugen", *folder.parts]) for folder in found)


@pytest.mark.parametrize(
    "file",
    sorted(set((ROOT / "examples").glob("*.toml")) - set((ROOT / "examples").glob("*-sweep.toml"))),
    ids=lambda file: file.name,
)
def test_example_designs_load(file):
    assert load_design(file).kind in file.name


@pytest.mark.parametrize("package", [flows, reports])
def test_every_public_name_loads(package):
    assert all(getattr(package, name).__name__ == name and name in dir(package) for name in package.__all__)
