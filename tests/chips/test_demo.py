import base64
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from kpugen.cli import main
from kpugen.flows import demo, demonstration
from kpugen.hw import AttnResParams, KdaParams, MacParams
from kpugen.reports import write_html


@pytest.fixture(autouse=True)
def small_presets(monkeypatch, lettered):
    presets = {
        "mac": MacParams(rows=4, cols=2, weights="int4", activations="int8", output_bits=12),
        "kda": KdaParams(heads=1, key_dim=2, value_dim=2, state_bits=12, vector_bits=8),
        "attnres": AttnResParams(width=20, lanes=1, sources=2, vector_bits=8),
    }
    monkeypatch.setattr(demonstration, "PRESETS", presets)
    monkeypatch.setattr(demonstration, "CHIP", lettered)
    monkeypatch.setattr(demonstration, "SWEPT", ("mac.cols=1,4",))
    monkeypatch.setattr(demonstration, "PROMPT", "ab c")
    monkeypatch.setattr(demonstration, "GENERATED", 2)


def test_the_demo_ends_in_one_self_contained_page(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["report"] == str(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    for unit in result["units"]:
        assert f">{unit['synthesized']['area_um2']['total'] / 1e6:.3f}<" in page
        assert [(run["simulator"], run["passed"]) for run in unit["verified"]] == [
            ("verilator", True),
            ("icarus", True),
        ]
    assert (result["chip"]["passed"], result["chip"]["tokens"]) == (True, 6)
    assert len(text := result["chip"]["sequences"][0]["text"]) == 6 and f"<blockquote>{text}<" in page
    assert f"{result['chip']['cycles']:,} cycles" in page
    assert f"{result['sweep']['pareto'][1]['predicted']['tokens_per_s']:,.0f}" in page
    links = re.findall(r'(?:src|href)="([^#"][^"]*)"', page)
    assert len(links) == 9
    assert b"nano-kpu, quoted" in base64.b64decode(links[-1].partition(",")[2])
    for link in links:
        assert ElementTree.fromstring(base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"))).tag.endswith(
            "svg"
        )

    steps = []
    demo(tmp_path, progress=steps.append)
    assert steps == []


def test_a_failure_and_the_fallback_timer_show_as_text(tmp_path):
    result = demo(tmp_path)
    unit = result.units[0]
    run = unit.verified[0]
    failed = replace(run, passed=False, cases=(replace(run.cases[0], passed=False, failure="<b>beat 3</b>"),))
    unit = replace(unit, verified=(failed,), synthesized=replace(unit.synthesized, timer="abc"))
    page = write_html(replace(result, units=(unit,)), tmp_path / "report.html").read_text()
    assert "&lt;b&gt;beat 3&lt;/b&gt;" in page
    assert page.count('class="failed"') == 3
    assert "not OpenSTA" in page
