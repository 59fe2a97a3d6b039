import pytest

from kpugen.hw.core.instructions import Engine
from kpugen.rtl_gen.core.engine_blocks import engine_block
from kpugen.rtl_gen.verilog.export import export
from kpugen.sim.verilator import write_sources
from kpugen.toolchain.programs import VERILATOR


@pytest.mark.parametrize("pipeline", [3, 6])
@pytest.mark.parametrize("engine", [Engine.MATRIX, Engine.KDA, Engine.ATTNRES])
def test_verilator_has_no_warning_for_an_engine(small_build, engine, pipeline, tmp_path):
    build = small_build()
    plain = {name: getattr(build, name).replace(arithmetic="plain") for name in ("mac", "kda", "attnres")}
    files = write_sources(export(engine_block(small_build(pipeline, **plain), engine), "engine"), tmp_path)
    assert "%Warning" not in VERILATOR.get().run(["--lint-only", "-Wall", *files], tmp_path)
