"""Floorplans, and whole layouts where OpenROAD is at hand."""

import json
import re
from itertools import combinations

import pytest

from kpugen.cli import main
from kpugen.flows import layout, placement
from kpugen.flows.placement.blocks import MacroBlock
from kpugen.flows.placement.floorplan import plan_floor
from kpugen.hw import InputError, ToolError, load_design
from kpugen.hw.rtl import Port, RtlModule
from kpugen.hw.technology.memories import model_memory
from kpugen.toolchain import loader
from kpugen.toolchain.openroad import OPENROAD


def macro(depth, width):
    ports = (
        Port("waddr", "input", 8),
        Port("raddr", "input", 8),
        Port("wdata", "input", width),
        Port("rdata", "output", width),
    )
    return RtlModule(f"m{depth}x{width}", "", ports, (), depth * width, depth)


@pytest.mark.parametrize("shapes", [[], [(8, 8)], [(8, 2048), (4096, 64), (256, 64), (256, 64), (20, 40)]], ids=str)
def test_a_floorplan_has_room_for_all_and_nothing_overlaps(shapes):
    blocks = {f"u{at}": MacroBlock.of(macro(*shape)) for at, shape in enumerate(shapes)}
    for block, shape in zip(blocks.values(), shapes, strict=True):
        assert block.width_um * block.height_um == pytest.approx(model_memory(*shape, 2).area_um2, rel=0.001)
    plan = plan_floor(20_000, blocks, ports=100)
    rows = [
        (int(x) / 2000, int(y) / 2000, int(sites) * 0.19, 1.4)
        for x, y, sites in re.findall(r"^ROW \S+ \S+ (\d+) (\d+) \w+ DO (\d+)", plan.def_text("top"), re.M)
    ]
    assert sum(width * height for *_, width, height in rows) >= 0.99 * 20_000
    boxes = [*rows, *((*plan.places[name], each.width_um, each.height_um) for name, each in blocks.items())]
    assert all(x + width < plan.die_um[0] and y + height < plan.die_um[1] for x, y, width, height in boxes)
    for one, other in combinations(boxes, 2):
        assert any(
            min(one[at] + one[at + 2], other[at] + other[at + 2]) < max(one[at], other[at]) + 1e-6 for at in (0, 1)
        )


def test_openroad_is_fetched_only_when_asked_for_and_only_where_it_runs(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(OPENROAD, "find", lambda: None)
    assert main(["layout", "mac", "-o", str(tmp_path / "out")]) == 1
    assert "--fetch-openroad" in capsys.readouterr().err and not (tmp_path / "out").exists()
    monkeypatch.setattr(loader.platform, "machine", lambda: "aarch64")
    with pytest.raises(ToolError, match=r"only for Linux on x86-64, and this is \w+ on aarch64; put your own"):
        layout("mac", tmp_path, fetch_openroad=True)


@pytest.mark.parametrize("utilization", [60, 0.0, 0.99, float("nan"), "0.6"])
def test_a_utilization_is_a_share(tmp_path, utilization):
    with pytest.raises(InputError, match="choose a share"):
        layout("mac", tmp_path, utilization=utilization)


@pytest.mark.slow
def test_a_unit_with_macros_is_placed_and_routed(tmp_path, capsys):
    if not OPENROAD.find():
        pytest.skip("OpenROAD is optional; `make bench-layout` fetches it")
    words = "attnres width=20 lanes=1 sources=2 vector_bits=8"
    assert main(["layout", *words.split(), "-o", str(tmp_path / "ma puce é"), "--json"]) == 0
    result, folder = json.loads(capsys.readouterr().out), tmp_path / "ma puce é"
    assert set(result["files"]) == set(map(str, folder.iterdir())) and result["meets_clock"]
    assert result["synthesized_area_um2"] < result["cell_area_um2"] + result["macro_area_um2"] < result["die_area_um2"]
    assert result["critical_path_ns"] == pytest.approx(result["synthesized_path_ns"], rel=0.2)
    assert result["wire_length_um"] > result["cells"] > 5000 and result["hold_slack_ns"] > 0
    placed = (folder / "layout.def").read_text()
    assert "UNPLACED" not in placed and len(re.findall(r"_sram_\w+ \+ FIXED", placed)) == 2 and "CLKBUF" in placed
    assert (folder / "layout.png").read_bytes().startswith(b"\x89PNG")
    assert layout(load_design(*words.split()), folder).wire_length_um == result["wire_length_um"]


@pytest.mark.slow
def test_the_die_grows_where_the_wires_are_too_dense(tmp_path, monkeypatch):
    if not OPENROAD.find():
        pytest.skip("OpenROAD is optional; `make bench-layout` fetches it")
    design = load_design("mac", "rows=1", "cols=1", "weights=mxfp4", "activations=int8", "output_bits=8")
    usual = layout(design, tmp_path)
    monkeypatch.setattr(placement, "MOST_WIRE_DENSITY", 1.5)
    monkeypatch.setattr(placement, "_EASED_WIRE_DENSITY", 1.5)
    eased = layout(design, tmp_path)
    assert eased.die_area_um2 > 1.2 * usual.die_area_um2 and eased.meets_clock
