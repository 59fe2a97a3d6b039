"""A run of a nano image."""

from collections.abc import Callable

import numpy as np

from ...networks.nano_image import describe_address, read_outputs
from .job import Decoded, Job, Request, Step, inputs_of


class NanoJob(Job):
    """The image holds the `request` already."""

    def __init__(self, image: bytes, request: Request) -> None:
        self.base, self.host_bytes = 0, np.frombuffer(image, np.uint8)
        self._image, self._request = image, request

    def drive(self, memory: np.ndarray, start: Callable[[list[Step]], None]) -> list[Decoded]:
        prompt = self._request.prompt
        start([Step("prefill" if at < len(prompt) else "decode", ((0, at),)) for at in range(self._request.tokens)])
        logits, argmaxes = read_outputs(self._image, memory.tobytes())
        return [Decoded(inputs_of(prompt, argmaxes), logits, argmaxes)]

    def describe(self, offset: int) -> str:
        return describe_address(self._image, offset)
