import pytest

from kpugen.flows import estimate
from kpugen.hw import InputError


@pytest.mark.parametrize(("keys", "count"), [({}, 8), ({"tp": 2}, 8), ({"tp": 3}, 6)])
def test_nodes_without_a_count_are_all_used(keys, count):
    layout = estimate("k3-mini", "b300", nodes=5, **keys).layout
    assert (layout.count, layout.nodes) == (count, 5)


def test_more_nodes_than_a_whole_layout_has_devices_are_refused():
    with pytest.raises(InputError, match="nodes=5 is more than the layout's 2 devices"):
        estimate("k3-mini", "b300", nodes=5, tp=2, pp=1, dp=1)
