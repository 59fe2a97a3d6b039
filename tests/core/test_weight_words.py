import numpy as np
import pytest

from kpugen.hw import MacParams
from kpugen.hw.core.instructions import Format
from kpugen.hw.core.weight_words import PanelLayout, WeightWords


def test_a_group_stands_before_its_first_word():
    layout = PanelLayout(MacParams(rows=32, cols=2), Format.INT4, group_order=1, words=3)
    codes = np.broadcast_to(np.array([[1, 2], [3, 4], [5, 6]])[..., None], (3, 2, 32))
    scales, zeros = np.array([[258, -2], [258, -2], [7, 8]]), np.array([[9, 10], [9, 10], [11, 12]])
    expected = "0201feff090a" + "1" * 32 + "2" * 32 + "3" * 32 + "4" * 32 + "070008000b0c" + "5" * 32 + "6" * 32
    assert layout.pack(WeightWords(codes, scales[..., None], zeros[..., None])).hex() == expected


@pytest.mark.parametrize("form", Format)
@pytest.mark.parametrize("group_order", [0, 1, 2, 4])
def test_packing_undoes_unpacking(form, group_order):
    layout = PanelLayout(MacParams(rows=128, cols=2), form, group_order, words=5 * form.passes)
    # Zero points have four bits.
    content = np.random.default_rng(0).integers(16 if form == Format.INT4 else 256, size=3 * layout.size_bytes)
    content = content.astype(np.uint8)
    assert layout.pack(layout.unpack(content)) == content.tobytes()
