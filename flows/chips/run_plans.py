"""Turns the options of `run`, `compile` and `predict` into a compiled chip and the sequences that it is to decode."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ...compiler.images.job import Request
from ...compiler.pipeline import Compiled, compile_chip
from ...hw.core.chip import MAX_POSITIONS, ChipParams
from ...inputs.errors import InputError
from ...inputs.messages import counted, show
from .chip_model import ChipModel, Loaded
from .model_files import open_chip_model, open_guest
from .token_files import MAX_SEQUENCES, read_token_file

MAX_LOGITS = 1 << 28

FilePath = str | os.PathLike[str]
Tokens = FilePath | Iterable[int]
Prompts = Tokens | Iterable[Tokens]


class Target:
    """A chip, and the model that it is to run: its own, or another `checkpoint`. Each is compiled once, if at all."""

    def __init__(
        self, design: ChipParams, checkpoint: FilePath | None = None, *, model: ChipModel | None = None
    ) -> None:
        self.design, self.own = design, model or open_chip_model(design.model)
        if checkpoint is not None:
            self.own.require("run another checkpoint")
        self.model = self.own if checkpoint is None else open_guest(checkpoint)
        self.image = self.model.image(design)
        self.network = self.image.network

    @cached_property
    def built(self) -> Compiled:
        return compile_chip(self.image if self.model is self.own else self.own.image(self.design))

    @cached_property
    def compiled(self) -> Compiled:
        return self.built if self.model is self.own else compile_chip(self.image, self.built.build)

    def given_requests(self, image: FilePath | None, tokens: Prompts | None, generate: int) -> tuple[Request, ...]:
        """Returns the sequences that the options and files give, without reading weights.

        It is empty if the seed must give them.
        """
        most = self.network.max_positions
        if not (isinstance(generate, int | np.integer) and 0 <= generate < most):
            raise InputError(f"cannot generate {show(generate)} tokens; choose a whole number from 0 to {most - 1}")
        prompts = () if tokens is None else read_prompts(tokens, self.network.vocabulary)
        requests = [Request(prompt, int(generate)) for prompt in prompts]
        self.check_positions(requests)
        stored = self.model.stored_requests(lambda: self.compiled, None if image is None else Path(image))
        requests = requests or [replace(each, generate=int(generate) or each.generate) for each in stored]
        self.check_positions(requests)
        return tuple(requests)

    def seeded_positions(self, generate: int) -> int:
        return min(self.model.seeded_positions, self.network.max_positions - generate)

    def load(self, image: FilePath | None, given: tuple[Request, ...], generate: int, seed: int) -> Loaded:
        """Loads the weights, with the `given` sequences or else a seeded one."""
        positions = self.seeded_positions(generate)
        self.check_lengths(given or [Request((0,) * positions, generate)])
        self.model.given_calibration(self.design)  # a wrong file is refused before the weights are read
        loaded = self.model.load(None if image is None else Path(image), seed, positions)
        return replace(loaded, requests=given or tuple(replace(each, generate=generate) for each in loaded.requests))

    def image_bytes(self, loaded: Loaded) -> bytes:
        """The whole memory that the chip starts from."""
        job, content = self.model.job(self.compiled, loaded, loaded.requests), bytearray()
        for address, segment in (self.model.fixed_segments(self.compiled, loaded) | {job.base: job.host_bytes}).items():
            content += bytes(address - len(content)) + segment.tobytes()
        return bytes(content)

    def check_lengths(self, requests: Sequence[Request]) -> None:
        self.check_positions(requests)
        positions = sum(each.position + each.tokens + len(each.drafts) for each in requests)
        if positions * self.network.vocabulary > MAX_LOGITS:
            raise InputError(f"the run would have over {MAX_LOGITS:,} logits; give or generate fewer tokens")

    def check_positions(self, requests: Sequence[Request]) -> None:
        most = self.network.max_positions
        if len(requests) > 1:
            self.model.require("take several sequences")
        for request in requests:
            if (given := request.position + len(request.prompt) + len(request.drafts)) + request.generate > most:
                can_grow = most == self.design.cache_positions < MAX_POSITIONS
                fix = "give or generate fewer, or raise cache.positions" if can_grow else "give or generate fewer"
                raise InputError(
                    f"{counted(given, 'token')} and {request.generate} more pass the model's {most} positions; {fix}"
                )


def several(tokens: Prompts) -> list[Tokens]:
    """Returns a list of sequences, given one or several. A sequence is a file or its ids."""
    if isinstance(tokens, str | os.PathLike):
        return [tokens]
    if not isinstance(tokens, Iterable):
        raise InputError("the tokens are not a list or a file; give a list of ids, such as [5]")
    first = list(islice(rest := iter(tokens), 1))
    if not (first and isinstance(first[0], os.PathLike | Iterable)):
        return [list(islice(chain(first, rest), MAX_POSITIONS + 1))]  # pyright: ignore[reportReturnType]
    sequences = list(islice(chain(first, rest), MAX_SEQUENCES + 1))
    if len(sequences) > MAX_SEQUENCES:
        raise InputError(f"there are over {MAX_SEQUENCES:,} sequences; give fewer")
    if not all(isinstance(each, os.PathLike | Iterable) for each in sequences):
        raise InputError("the tokens mix ids with sequences; give a list of ids, or a list of such lists or of files")
    return sequences  # pyright: ignore[reportReturnType]


def read_prompts(tokens: Prompts, vocabulary: int) -> list[tuple[int, ...]]:
    """Returns the checked ids of every sequence. One file may hold several sequences."""
    prompts = list[tuple[int, ...]]()
    for each in several(tokens):
        if isinstance(each, str | os.PathLike):
            prompts += (_checked(ids, each, vocabulary) for ids in read_token_file(Path(each), vocabulary))
        else:
            prompts.append(_checked(list(islice(each, MAX_POSITIONS + 1)), "the list of tokens", vocabulary))
        if len(prompts) > MAX_SEQUENCES:
            raise InputError(f"there are over {MAX_SEQUENCES:,} sequences; give fewer")
    return prompts


def read_ids(tokens: Tokens, vocabulary: int) -> tuple[int, ...]:
    """Returns the checked ids of one sequence, and refuses a file that holds several."""
    first, *others = read_prompts([tokens], vocabulary)
    if others:
        raise InputError(f"{tokens} holds {1 + len(others):,} sequences; give one")
    return first


def _checked(ids: list[Any], where: object, vocabulary: int) -> tuple[int, ...]:
    if not ids:
        raise InputError(f"{where} has no tokens; give at least one id")
    if len(ids) > MAX_POSITIONS:
        raise InputError(f"{where} has over {MAX_POSITIONS:,} tokens, more than any chip holds; give fewer")
    is_whole = all(kind is int or issubclass(kind, np.integer) for kind in set(map(type, ids)))
    for token in () if is_whole and min(ids) >= 0 and max(ids) < vocabulary else ids:
        if isinstance(token, bool) or not (isinstance(token, int | np.integer) and 0 <= token < vocabulary):
            raise InputError(f"{where} holds {show(token)!r}; ids are whole numbers from 0 to {vocabulary - 1}")
    return tuple(map(int, ids))
