import pytest

from kpugen.rtl_gen.verilog.export import export
from kpugen.sim.core.blend import blend_engine
from kpugen.sim.core.kda import kda_engine
from kpugen.sim.core.matrix import matrix_engine
from kpugen.sim.verilator import write_sources
from kpugen.toolchain.programs import VERILATOR


@pytest.mark.parametrize("pipeline", [3, 6])
@pytest.mark.parametrize("engine", [matrix_engine, kda_engine, blend_engine])
def test_verilator_has_no_warning_for_an_engine(small_build, engine, pipeline, tmp_path):
    build = small_build()
    plain = {name: getattr(build, name).replace(arithmetic="plain") for name in ("mac", "kda", "attnres")}
    files = write_sources(export(engine(small_build(pipeline, **plain)), "engine"), tmp_path)
    assert "%Warning" not in VERILATOR.get().run(["--lint-only", "-Wall", *files], tmp_path)
