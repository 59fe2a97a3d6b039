"""The manual's examples."""

import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from kpugen import flows
from kpugen.cli import main
from kpugen.flows import demonstration
from kpugen.flows.generation.datasheet import parameter_table, port_table, preset_table, register_table
from kpugen.hw.designs import CHIPS, UNITS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
QUICK = ("checkpoint", "estimate", "inspect", "predict")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def commands(page):
    lines = (shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines())
    return [words[1:] for words in lines if words[:1] == ["kpugen"]]


def test_the_tutorial_runs(kpugen, tmp_path):
    assert len(commands(TUTORIAL)) > 10
    for words in commands(TUTORIAL):
        done = kpugen(*words)
        assert done.returncode == 0, (words, done.stderr)
    for name in re.findall(r"`((?:my.\w+|build)/[\w./]+)`", TUTORIAL.read_text()):
        assert (tmp_path / name).exists()


class ReachedFlowError(Exception):
    pass


def reach(*_, **__):
    raise ReachedFlowError


@pytest.mark.parametrize("words", [each for page in PAGES if page != TUTORIAL for each in commands(page)], ids=" ".join)
def test_a_command_runs_or_reaches_its_flow(words, tmp_path, monkeypatch):
    """One that needs an EDA tool or a file of the reader's is followed only until its options and design are read."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    if words[0] in QUICK and not any(word.endswith((".bin", ".json")) for word in words):
        assert main(words) == 0
        return
    for name in flows.__all__:
        if name.islower():
            monkeypatch.setattr(flows, name, reach)
    with pytest.raises(ReachedFlowError):
        main(words)


@pytest.mark.parametrize(("page", "command"), [("commands.md", "predict"), ("sweeps.md", "sweep --budget 2")])
def test_a_pages_toml_is_accepted(page, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.toml").write_text(blocks(ROOT / "docs" / page, "toml")[0])
    assert main([*command.split(), "example.toml"]) == 0


def test_the_python_pages_examples_run(tmp_path):
    examples = blocks(ROOT / "docs" / "python.md", "python")
    assert len(examples) == 4
    subprocess.run([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else ()
        assert not anchor or anchor in (re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_a_page_names_exist(page):
    assert [name for name in re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text()) if not (ROOT / name).exists()] == []


def test_the_readme_lists_every_page():
    assert {page.name for page in PAGES[1:]} == set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text()))


@pytest.mark.parametrize(
    ("page", "tables"),
    [
        *((name, (parameter_table(unit, "default"), port_table(unit))) for name, unit in UNITS.items()),
        ("chip", (preset_table(CHIPS), port_table(CHIPS["nano"]))),
        ("integration", (register_table(),)),
        ("using-a-unit", (port_table(UNITS["attnres"].replace(bus="axi")),)),
    ],
    ids=[*UNITS, "chip", "integration", "using-a-unit"],
)
def test_a_page_has_its_current_tables(page, tables):
    assert all(table in (ROOT / "docs" / f"{page}.md").read_text() for table in tables)


@pytest.mark.parametrize("unit", UNITS)
def test_a_timing_diagram_is_what_the_unit_does(unit, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    assert import_module("bench.waveforms").waveform(unit) in (ROOT / "docs" / f"{unit}.md").read_text()


def test_the_readme_shows_the_demos_sentence():
    result = flows.run(
        demonstration.CHIP, prompt=demonstration.PROMPT, generate=demonstration.GENERATED, engine="float"
    )
    assert blocks(PAGES[0], "text")[0].endswith(f"    {result.sequences[0].text}\n")
