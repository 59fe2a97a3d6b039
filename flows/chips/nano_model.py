"""A model in nano-kpu's form, from an image or from a seed."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ...compiler.images.job import Job, Request
from ...compiler.images.nano import NanoImage, run_time_groups
from ...compiler.images.nano_job import NanoJob
from ...compiler.pipeline import Compiled
from ...hw.core.chip import BUILT_IN_MODELS, DENSE_FIELDS, ChipParams
from ...inputs.errors import InputError
from ...inputs.files import read_limited
from ...networks.description import Parameters
from ...networks.nano import NanoShape, NanoWorkload, seeded_workload
from ...networks.nano_image import MAX_IMAGE_BYTES, read_image, with_header_word, write_image
from .chip_model import ChipModel, Loaded

_FOR_CHECKPOINTS = ("dense", *DENSE_FIELDS, "expert_activations", "program")


@dataclass(frozen=True)
class NanoWeights:
    """A nano model's weights. `content` is the image that they were read from, if any."""

    workload: NanoWorkload
    content: bytes | None = None

    def parameters(self) -> Parameters:
        return self.workload.parameters()


def open_image(path: Path, presets: tuple[str, ...] = ()) -> NanoWeights:
    image = read_limited(path, MAX_IMAGE_BYTES, "a nano image or a checkpoint folder", presets)
    try:
        return NanoWeights(read_image(image), image)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _job(weights: NanoWeights, request: Request) -> NanoJob:
    if weights.content and request == _request_of(weights.workload):
        return NanoJob(weights.content, request)
    tokens, given = (*request.prompt, *[0] * request.generate), len(request.prompt) * (request.generate > 0)
    return NanoJob(write_image(replace(weights.workload, tokens=tokens, prompt_length=given)), request)


@lru_cache(maxsize=1)
def _job_with_any_weights(shape: NanoShape, request: Request) -> NanoJob:
    """Returns a job that can only be timed. It is cached, since a sweep needs one at every point."""
    return _job(NanoWeights(seeded_workload(0, 1, shape)), request)


def _request_of(workload: NanoWorkload) -> Request:
    return Request(workload.prompt, len(workload.tokens) - len(workload.prompt))


class NanoModel(ChipModel):
    seeded_positions = 48

    def __init__(self, name: str) -> None:
        self.name, self._own = name, None if name == "nano" else open_image(Path(name), BUILT_IN_MODELS)
        self.shape = self._own.workload.shape if self._own else NanoShape()

    def image(self, params: ChipParams) -> NanoImage:
        for key in _FOR_CHECKPOINTS:
            if (value := getattr(params, key)) != ChipParams.model_fields[key].default:
                raise InputError(
                    f"chip: {params.key_of(key)}={value} is for checkpoints; a nano image is used as it is, "
                    "so leave it out"
                )
        return NanoImage(params, self.shape)

    def identity(self) -> object:
        return astuple(self.shape)

    def require(self, wish: str) -> None:
        raise InputError(
            f"only a chip for a checkpoint can {wish}, and this one is for nano images; choose k3-mini or k3-serve"
        )

    def check_drop_in(self) -> None:
        """A chip for nano images can always stand in for nano-kpu's."""

    def _stored(self, path: Path | None) -> NanoWeights | None:
        if path is None:
            return self._own
        stored = open_image(path)
        shape = stored.workload.shape
        built, given = ({**each.sizes._asdict(), "mla_mask": each.mla_mask} for each in (self.shape, shape))
        causes = [f"{name} {given[name]}, not {built[name]}" for name in built if given[name] != built[name]]
        if causes := causes + [f"groups of {shape.group}"] * (shape.group not in run_time_groups(self.shape)):
            fix = shlex.quote(f"model={path.absolute()}")
            raise InputError(f"{path} holds another model ({'; '.join(causes)}); add {fix} to build a chip for it")
        return stored

    def stored_requests(self, compiled: Callable[[], Compiled], image_file: Path | None) -> tuple[Request, ...]:
        stored = self._stored(image_file)
        return (_request_of(stored.workload),) if stored else ()

    def load(self, image_file: Path | None, seed: int, positions: int) -> Loaded:
        stored = self._stored(image_file)
        return Loaded(stored, (_request_of(stored.workload),)) if stored else self.seeded(seed, positions)

    def seeded(self, seed: int, positions: int, *, variant: bool = False) -> Loaded:
        workload = seeded_workload(seed, positions, replace(self.shape, group=run_time_groups(self.shape)[-variant]))
        return Loaded(NanoWeights(workload), (_request_of(workload),))

    def refused_images(self, good: bytes) -> list[bytes]:
        words = {"magic": 0, "hidden": self.shape.sizes.hidden + 2, "tokens": 0, "logits_address": 4}
        return [with_header_word(good, word, value) for word, value in words.items()]

    def job(self, compiled: Compiled, loaded: Loaded | None, requests: Sequence[Request]) -> Job:
        (request,), weights = requests, loaded.weights if loaded else self._own
        return _job(weights, request) if weights else _job_with_any_weights(self.shape, request)

    def fixed_segments(self, compiled: Compiled, loaded: Loaded) -> dict[int, np.ndarray]:
        return {}
