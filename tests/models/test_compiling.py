import subprocess
import sys

import numpy as np
import pytest

from kpugen.hw.formats.floats import FloatFormat
from kpugen.models.exact.floats import _round_words


def test_importing_the_exact_models_does_not_load_numba():
    program = "import sys, kpugen.models.exact.core.program; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_a_command_says_when_numba_compiles(kpugen, tmp_path):
    loop = "from kpugen.models.compiling import compiled\n@compiled\ndef twice(x):\n    return 2 * x\n"
    (tmp_path / "loop.py").write_text(loop)
    prelude = (
        "import loop; from kpugen import flows\nflows.doctor = lambda real=flows.doctor, **_: loop.twice(1) and real()"
    )
    cold, warm = (kpugen("doctor", prelude=prelude).stderr for _ in range(2))
    assert "with Numba, once" in cold and "Numba" not in warm


def test_a_compiled_loop_refuses_an_index_past_its_array():
    words, too_few_exponents = np.zeros((2, 4), np.int64), np.zeros((1, 1), np.int64)
    with pytest.raises(IndexError):
        _round_words(FloatFormat(22), words, too_few_exponents, 16, 4)
