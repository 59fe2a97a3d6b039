import json
import shutil
import string

import pytest

from kpugen.flows.chips.run_plans import Target
from kpugen.flows.generation import chip_rtl
from kpugen.hw import load_design
from kpugen.networks.checkpoint_writer import checkpoint_files
from kpugen.networks.k3_workload import seeded_k3
from kpugen.networks.layers.experts import Experts
from kpugen.networks.variations import VERY_SMALL
from kpugen.sim.chip.memory import MEMORY_TIMINGS
from kpugen.sim.core.simulation import simulate
from kpugen.sim.core.simulator import build_simulator
from kpugen.toolchain.files import write_files


class Built(Target):
    def __call__(self, image, memory="timed", seed=0, **options):
        rtl = chip_rtl(self.compiled, arithmetic="plain")
        simulator = build_simulator(self.compiled.build, rtl, self.design.bus)
        return simulate(simulator, {0: image}, MEMORY_TIMINGS[memory], seed, **options)


@pytest.fixture(scope="session")
def build():
    return Built


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """Writes a checkpoint of a network, with seeded weights."""

    def write(network, seed=0):
        folder, packs = tmp_path_factory.mktemp("model"), all(each.situ for each in network.specs(Experts))
        write_files(folder, checkpoint_files(network, seeded_k3(network, seed, 0, packed_experts=packs).tensors))
        return folder

    return write


@pytest.fixture(scope="session")
def small(folder_of):
    """A pipelined chip that builds quickly, with room for other models. It batches, and keeps a few matrices."""
    sizes = "mac.rows=64 mac.cols=1 mac.batch=2 kda.lanes=2 attnres.lanes=1 vector.lanes=4 port.bits=128"
    steps = "step.tokens=5 step.sequences=3 cache.window=32 program=memory pipeline=6 memories.ports=1"
    weights = "dense=int8 expert_activations=mxfp8 weights.kept_kib=6 weights.prefetch_kib=1"
    return load_design("k3-mini", f"model={folder_of(VERY_SMALL)}", *f"{sizes} {steps} {weights}".split())


@pytest.fixture(scope="session")
def lettered(small, tmp_path_factory):
    """The same chip, and a model with a token for each of 50 characters."""
    folder = shutil.copytree(small.model, tmp_path_factory.mktemp("lettered") / "model")
    letters = {letter: at for at, letter in enumerate(f" {string.ascii_letters[:49]}")}
    model = {"type": "BPE", "vocab": letters, "merges": []}
    (folder / "tokenizer.json").write_text(json.dumps({"version": "1.0", "model": model, "decoder": {"type": "Fuse"}}))
    return small.replace(model=str(folder))
