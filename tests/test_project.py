import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from kpugen import flows, reports
from kpugen.flows.datasheet import parameter_table, port_table, preset_table, register_table
from kpugen.hw import load_design
from kpugen.hw.designs import CHIPS, UNITS

ROOT = Path(__file__).parents[1]
LAYERS = ["hw", "toolchain", "models", "rtl_gen", "sim", "flows", "reports", "cli"]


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


@pytest.mark.parametrize("name", UNITS)
def test_a_units_page_has_its_current_tables(name):
    page = (ROOT / "docs" / f"{name}.md").read_text()
    assert parameter_table(UNITS[name], "default") in page
    assert port_table(UNITS[name]) in page


def test_the_chips_page_has_its_current_tables():
    page = (ROOT / "docs" / "chip.md").read_text()
    assert preset_table(CHIPS) in page
    assert port_table(CHIPS["nano"]) in page


def test_the_integration_page_has_its_current_tables():
    page = (ROOT / "docs" / "integration.md").read_text()
    assert register_table() in page
    assert port_table(UNITS["attnres"].replace(bus="axi")) in page


@pytest.mark.parametrize(
    "file",
    sorted(set((ROOT / "examples").glob("*.toml")) - set((ROOT / "examples").glob("*-sweep.toml"))),
    ids=lambda file: file.name,
)
def test_example_designs_load(file):
    assert load_design(file).kind in file.name


def test_the_python_pages_examples_run(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)
    assert len(blocks) == 4
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True)


@pytest.mark.parametrize("package", [flows, reports])
def test_every_public_name_loads(package):
    assert all(getattr(package, name).__name__ == name and name in dir(package) for name in package.__all__)
