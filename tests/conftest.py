import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from kpugen.hw import ChipParams, KdaParams
from kpugen.hw.core.build import Build
from kpugen.hw.core.encoding import FieldWidths
from kpugen.hw.core.instructions import Space
from kpugen.hw.units.attnres import CoreAttnResParams
from kpugen.hw.units.mac_stages import CoreMacParams
from kpugen.hw.units.stages import FEWEST_STAGES
from kpugen.networks.nano import NanoShape, NanoSizes, seeded_workload
from kpugen.networks.nano_image import write_image

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
# One layer of each kind, with heads that do not fill rows and a vocabulary that does not fill beats.
TINY = NanoShape(NanoSizes(2, 8, 1, 4, 2, 6, 8, 2, 2, 4, 3, 2, 1, 4, 1, 10, 8), mla_mask=0b10)
SMALL = Build(
    mac=CoreMacParams(rows=32, cols=2, batch=2, weights="both", activations="int12", wide_weights=True, output_bits=18),
    kda=KdaParams(heads=1, key_dim=4, value_dim=4, lanes=2, state_bits=14, vector_bits=12, state="stream"),
    attnres=CoreAttnResParams(width=40, sources=3, lanes=2, vector_bits=12),
    vector_bits=18,
    vector_lanes=4,
    mxfp8=False,
    cache_passes=2,
    port_bytes=16,
    widths=FieldWidths(address=8, count=12, wide=36),
    tokens=4,
    ranks=2,
    pick_bits=8,
    queue_depths=(4, 4, 2, 2, 4, 2, 2),
    spaces=tuple(Space),
    banks=4,
    scratch_rows=128,
    activation_lines=16,
    ring_words=32,
    kept_words=32,
    window_lines=8,
    kept_state_words=32,
    table_entries=32,
    program_lines=2,
)


@pytest.fixture(scope="session", autouse=True)
def fresh_results(tmp_path_factory):
    """Every run starts with no cached result, so that the tools really run. Workers share one cache."""
    base = tmp_path_factory.getbasetemp()
    os.environ["KPUGEN_RESULTS"] = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "results")


@pytest.fixture(scope="session")
def data():
    """Expected values that other projects computed. They are not kept in this repository."""
    folder = Path(os.environ.get("KPUGEN_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no test data at {folder}; set KPUGEN_TEST_DATA")
    return folder


@pytest.fixture
def kpugen(tmp_path):
    """Runs the command in an empty folder, as a user would. `prelude` is Python to run first."""

    def run(*arguments, prelude="", cwd=tmp_path, **env):
        script = f"{prelude}\nimport sys\nfrom kpugen.cli import main\nsys.exit(main())"
        outer = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}
        command = [sys.executable, "-c", script, *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, env=outer | env, capture_output=True, text=True, check=False)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A chip that builds quickly. It keeps some matrices and streams the others."""
    image = tmp_path_factory.mktemp("model") / "Tiny Modèl.bin"
    image.write_bytes(write_image(seeded_workload(5, 6, TINY)))
    sizes = {"mac_cols": 1, "mac_queue": 0, "kda_lanes": 1, "attnres_lanes": 1, "vector_lanes": 4}
    return ChipParams(model=str(image), weights_kept_kib=3, weights_prefetch_kib=1, **sizes)


@pytest.fixture(scope="session")
def small_build():
    """A core that is quick to build, with any of its fields changed, or the `pipeline` of all its units."""

    def changed(pipeline=None, **changes):
        build = dataclasses.replace(SMALL, **changes)
        units = {name: unit for name in ("mac", "kda", "attnres") if pipeline and (unit := getattr(build, name))}
        depths = {name: max(pipeline, FEWEST_STAGES) if name == "kda" else pipeline for name in units}
        return dataclasses.replace(build, **{name: unit.replace(pipeline=depths[name]) for name, unit in units.items()})

    return changed
