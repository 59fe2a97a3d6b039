"""A model in K3's form: a checkpoint, only its config, or one that is built in."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...compiler.images.checkpoint import CheckpointImage
from ...compiler.images.checkpoint_job import CheckpointJob
from ...compiler.images.contents import tensor_contents
from ...compiler.images.image import Image
from ...compiler.images.job import Chooser, Job, Request
from ...compiler.images.steered_job import SteeredJob
from ...compiler.pipeline import Compiled
from ...hw.core.chip import SEEDED_MODELS, ChipParams
from ...hw.formats.blocks import Ints, ceil_div
from ...inputs.errors import InputError
from ...networks.checkpoint import Checkpoint
from ...networks.description import Network
from ...networks.k3_workload import K3Workload, seeded_k3
from ...networks.quantizers.matrices import Quantized, quantize_network
from ...networks.text import Tokenizer
from .chip_model import ChipModel, Loaded
from .image_files import requests_in
from .texts import file_windows, own_windows

MAX_PARAMETERS = 1 << 30
# No user's seed is this large, so text that is sampled to be scored is never the calibration's.
CALIBRATION_SEED = 1 << 63
SAMPLED_CALIBRATION_WINDOWS, MOST_CALIBRATION_WINDOWS = 16, 128


def check_size(network: Network) -> int:
    """Refuses a network that is too large to run, and returns its number of parameters."""
    if (count := network.parameter_count) > MAX_PARAMETERS:
        raise InputError(
            f"the model has over {MAX_PARAMETERS:,} parameters, too many to hold and run; give a smaller one, "
            "or compile it without weights"
        )
    return count


@dataclass(frozen=True)
class K3Model(ChipModel):
    """A seeded model, or a config alone, has no `checkpoint`. The tensors lie in memory from `data_address` on."""

    seeded_positions = 8

    name: str
    network: Network
    packed_experts: bool
    checkpoint: Checkpoint | None = None
    data_address: int = 0

    @property
    def has_weights(self) -> bool:
        return bool(self.checkpoint) or self.name in SEEDED_MODELS

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.checkpoint.warnings if self.checkpoint else ()

    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.checkpoint.folder, self.network.vocabulary) if self.checkpoint else super().tokenizer()

    def image(self, params: ChipParams) -> CheckpointImage:
        return CheckpointImage(params, self.network, packed_experts=self.packed_experts, data_address=self.data_address)

    def sample(self) -> "K3Model":
        network, counts = self.network, Counter(self.network.layers)
        if network.parameter_count <= MAX_PARAMETERS:
            return self
        # With a block for each layer, the mixes have as many sources as the whole network's do.
        blocks = ceil_div(len(network.layers), network.block_size) if network.block_size else 0
        layers = (*counts, *[counts.most_common(1)[0][0]] * (blocks - len(counts)))
        block_size = network.block_size and ceil_div(len(layers), blocks)
        return replace(self, network=replace(network, layers=layers, block_size=block_size), checkpoint=None)

    def identity(self) -> object:
        return repr(self.network), self.packed_experts

    def require(self, wish: str) -> None:
        """A checkpoint's chip can do everything that a run may ask for."""

    def check_drop_in(self) -> None:
        raise InputError("a drop-in runs nano images, and this chip is for a checkpoint; choose nano or nano-lite")

    def stored_requests(self, compiled: Callable[[], Compiled], image_file: Path | None) -> tuple[Request, ...]:
        return requests_in(image_file, compiled()) if image_file else ()

    def load(self, image_file: Path | None, seed: int, positions: int) -> Loaded:
        check_size(self.network)
        if not self.has_weights:
            fix = f"or make one with `kpugen checkpoint {shlex.quote(self.name)} -o FOLDER`"
            raise InputError(f"{self.name} has no weights beside it; give a folder with safetensors files, {fix}")
        if not self.checkpoint:
            return self.seeded(seed, positions)
        tokens = tuple(np.random.default_rng(seed).integers(self.network.vocabulary, size=positions).tolist())
        return Loaded(K3Workload(self.checkpoint.tensors(), tokens), (Request(tokens),))

    def seeded(self, seed: int, positions: int, *, variant: bool = False) -> Loaded:
        check_size(self.network)
        weights = seeded_k3(self.network, seed, positions, packed_experts=self.packed_experts)
        return Loaded(weights, (Request(weights.tokens),), stand_in=bool(self.checkpoint))

    def refused_images(self, good: bytes) -> list[bytes]:
        """Flips one bit of the signature in each copy: in the magic word, each version and the build's digest."""
        return [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in (0, 4, 8, 15)]

    def job(self, compiled: Compiled, loaded: Loaded | None, requests: Sequence[Request]) -> Job:
        image = compiled.image
        assert isinstance(image, CheckpointImage)
        return CheckpointJob(image, compiled.placement, compiled.addresses[image.arena], requests)

    def steered_job(self, compiled: Compiled, requests: Sequence[Request], choose: Chooser) -> Job:
        image = compiled.image
        assert isinstance(image, CheckpointImage)
        return SteeredJob(image, compiled.placement, compiled.addresses[image.arena], requests, choose)

    def given_calibration(self, design: ChipParams) -> Ints | None:
        if design.dense_rounding != "calibrated" or not design.calibration_file:
            return None
        file = Path(design.calibration_file)
        return file_windows(self.network, self.tokenizer(), file, None, MOST_CALIBRATION_WINDOWS)

    def quantized(self, image: Image, loaded: Loaded) -> Quantized:
        assert isinstance(image, CheckpointImage)
        if loaded.stand_in:
            # A calibration would take minutes for each case of a bench, and test nothing more.
            return quantize_network(self.network, loaded.weights, image.formats)
        calibration = self.given_calibration(image.params)
        if calibration is None and image.formats.rounding == "calibrated":
            calibration = own_windows(self.network, loaded.weights, SAMPLED_CALIBRATION_WINDOWS, CALIBRATION_SEED)
        return quantize_network(self.network, loaded.weights, image.formats, calibration)

    def fixed_segments(self, compiled: Compiled, loaded: Loaded) -> dict[int, np.ndarray]:
        return self.segments_of(compiled, self.quantized(compiled.image, loaded))

    def segments_of(self, compiled: Compiled, weights: Quantized) -> dict[int, np.ndarray]:
        image = compiled.image
        assert isinstance(image, CheckpointImage)
        program, first = image.regions[0], image.regions[1].address
        code = np.frombuffer(
            compiled.program_bytes.ljust(min(first, program.bytes + image.params.port_bytes), b"\0"), np.uint8
        )
        data = np.zeros(compiled.addresses[image.arena] - first, np.uint8)
        for buffer, offset, content in tensor_contents(image, weights):
            data[compiled.addresses[buffer] + offset - first :][: len(content)] = np.frombuffer(content, np.uint8)
        return {0: code, first: data}
