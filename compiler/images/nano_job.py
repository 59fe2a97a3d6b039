"""A run of a nano image."""

from collections.abc import Callable, Iterator

import numpy as np

from ...networks.nano_image import describe_address, read_outputs, run_header
from .job import Decoded, Job, Request, Step, inputs_of


class NanoJob(Job):
    """The image holds the `request` already."""

    def __init__(self, image: bytes, request: Request) -> None:
        self.base, self._image, self._prompt = 0, image, request.prompt
        self.status_address, self.rewritten, given = run_header(image).status_address, range(0), len(request.prompt)
        self._steps = [Step("prefill" if at < given else "decode", ((0, at),)) for at in range(request.tokens)]

    @property
    def host_bytes(self) -> np.ndarray:
        return np.frombuffer(self._image, np.uint8)

    def rehearse(self) -> Iterator[tuple[np.ndarray, list[Step]]]:
        yield self.host_bytes, self._steps

    def drive(self, memory: np.ndarray, start: Callable[[list[Step]], None]) -> list[Decoded]:
        start(self._steps)
        logits, argmaxes = read_outputs(self._image, memory.tobytes())
        return [Decoded(inputs_of(self._prompt, argmaxes), logits, argmaxes)]

    def describe(self, offset: int) -> str:
        return describe_address(self._image, offset)
