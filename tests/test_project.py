import ast
import re
import tomllib
from graphlib import TopologicalSorter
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


def test_no_modules_import_each_other_in_a_cycle():
    """Only imports at a file's top level count, since those in functions and for types put off the cost of loading."""
    files = {
        file.relative_to(ROOT).with_suffix("").parts: file for layer in LAYERS for file in (ROOT / layer).rglob("*.py")
    }
    imports = {}
    for module, file in files.items():
        relative = (
            node for node in ast.parse(file.read_text()).body if isinstance(node, ast.ImportFrom) and node.level
        )
        named = [((*module[: -node.level], *(node.module or "").split(".")), node.names) for node in relative]
        bases = [(tuple(filter(None, base)), names) for base, names in named]
        options = ([(*base, each.name), base, (*base, "__init__")] for base, names in bases for each in names)
        imports[module] = {next((each for each in own if each in files), ()) for own in options}
    assert sum(map(len, imports.values())) > len(files)
    TopologicalSorter(imports).prepare()


def test_only_the_nano_adapter_knows_its_images():
    adapter = re.compile(r"^from \S*\b(nano|nano_image|nano_job|nano_model) import", re.M)
    files = (file for layer in ("hw", "compiler", "models", "rtl_gen", "sim") for file in (ROOT / layer).rglob("*.py"))
    assert [file.name for file in files if adapter.search(file.read_text()) and not file.name.startswith("nano")] == []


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
