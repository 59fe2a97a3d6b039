"""Sequences in a chip's memory, and the host's side of decoding them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...hw.formats.blocks import Ints
from ...networks.context import Context

# Given tokens, generated ones, or a check of drafts with its replay.
Phase = Literal["prefill", "decode", "drafts"]
# Takes a sequence's number and its latest logits. Gives its next token, or None if it ends or has no position left.
Chooser = Callable[[int, Ints], int | None]


@dataclass(frozen=True)
class Request:
    """A `prompt` that follows a `context`, and then `generate` positions that each take the argmax before them.

    `drafts` are guesses at what follows the prompt. Those that are right come before the generated positions.
    If it `continues`, the prompt is the argmax after the context, and counts as generated.
    """

    prompt: tuple[int, ...]
    generate: int = 0
    context: Context | None = None
    drafts: tuple[int, ...] = ()
    continues: bool = False

    @property
    def position(self) -> int:
        return self.context.position if self.context else 0

    @property
    def tokens(self) -> int:
        return len(self.prompt) + self.generate


@dataclass(frozen=True)
class Step:
    """`rows` are the sequence and position of each token that gives logits."""

    phase: Phase
    rows: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Decoded:
    """What a sequence's positions took and gave, and what they left if that lies in memory."""

    inputs: tuple[int, ...]
    logits: Ints
    argmaxes: Ints
    context: Context | None = None


def inputs_of(prompt: tuple[int, ...], argmaxes: Ints) -> tuple[int, ...]:
    return (*prompt, *argmaxes[len(prompt) - 1 : -1].tolist())


class Job(ABC):
    """`host_bytes` lie from address `base` on. They are all that the host touches, and that the chip writes."""

    base: int
    status_address: int
    # The bytes that the chip may write more than once.
    rewritten: range
    # While the chip runs, the host must `hear` when the word at this address is written. It then changes `late_bytes`.
    awaited: int | None = None
    late_bytes = slice(0)

    @property
    @abstractmethod
    def host_bytes(self) -> np.ndarray: ...

    @abstractmethod
    def rehearse(self) -> Iterator[tuple[np.ndarray, list[Step]]]:
        """For each start command, the bytes that steer the program, and its steps. All drafts count as right."""

    @abstractmethod
    def drive(self, memory: np.ndarray, start: Callable[[list[Step]], None]) -> list[Decoded]:
        """`memory` is a copy of `host_bytes`. `start` runs the chip on it, and is told the steps to come."""

    def hear(self) -> None:
        """Only a job that has `awaited` a word needs it."""
        raise NotImplementedError

    @abstractmethod
    def describe(self, offset: int) -> str:
        """What lies at a place in `host_bytes`."""
