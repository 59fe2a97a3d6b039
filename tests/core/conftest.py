import dataclasses

import pytest

from kpugen.hw import KdaParams
from kpugen.hw.core.build import Build
from kpugen.hw.core.encoding import FieldWidths
from kpugen.hw.core.instructions import Space
from kpugen.hw.units.attnres import CoreAttnResParams
from kpugen.hw.units.mac_stages import CoreMacParams
from kpugen.hw.units.stages import FEWEST_STAGES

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


@pytest.fixture(scope="session")
def small_build():
    """A core that is quick to build, with any of its fields changed, or the `pipeline` of all its units."""

    def changed(pipeline=None, **changes):
        build = dataclasses.replace(SMALL, **changes)
        units = {name: unit for name in ("mac", "kda", "attnres") if pipeline and (unit := getattr(build, name))}
        depths = {name: max(pipeline, FEWEST_STAGES) if name == "kda" else pipeline for name in units}
        return dataclasses.replace(build, **{name: unit.replace(pipeline=depths[name]) for name, unit in units.items()})

    return changed
