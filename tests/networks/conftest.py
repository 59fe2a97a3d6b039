from types import SimpleNamespace

import pytest

from kpugen.networks.checkpoint import Checkpoint
from kpugen.networks.folders import named_folder
from kpugen.networks.k3_workload import K3Workload
from kpugen.networks.quality import float_logits
from kpugen.networks.text import Tokenizer


def opened(name):
    checkpoint = Checkpoint(named_folder(name, whole=True))
    network, workload = checkpoint.network, K3Workload(checkpoint.tensors(), ())
    parameters, tokenizer = workload.parameters(), Tokenizer(checkpoint.folder, network.vocabulary)
    logits = float_logits(network, parameters)
    return SimpleNamespace(
        network=network, workload=workload, parameters=parameters, logits=logits, tokenizer=tokenizer
    )


@pytest.fixture(scope="session")
def tales():
    return opened("k3-tales")


@pytest.fixture
def smollm2():
    return opened("HuggingFaceTB/SmolLM2-135M-Instruct")
