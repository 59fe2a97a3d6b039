"""Turns `run`'s options into what is to be decoded, and on which chip."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..compiler.compiler import Compiled, compile_chip
from ..compiler.streaming_layout import StreamingLayout
from ..hw.core.chip import ChipParams
from .model_files import layout_of, open_k3
from .prefixes import prefix_origin, read_prefix
from .workloads import (
    FilePath,
    Tokens,
    check_length,
    guest_layout,
    open_guest,
    open_job,
    read_ids,
    streaming_machine,
    with_tokens,
)


class Target:
    """A chip, and the model that it is to run: its own, or another `checkpoint`. Each is compiled once, if at all."""

    def __init__(self, design: ChipParams, checkpoint: FilePath | None) -> None:
        self.model = open_k3(design.model)
        self._own = self.layout = layout_of(design, self.model)
        if checkpoint is not None:
            machine = streaming_machine(self.built, "run another checkpoint")
            self.model = guest = open_guest(checkpoint)
            self.layout = guest_layout(machine, guest)

    @cached_property
    def built(self) -> Compiled:
        return compile_chip(self._own)

    @cached_property
    def compiled(self) -> Compiled:
        return self.built if self.layout is self._own else compile_chip(self.layout)

    def require_streaming(self, wish: str) -> Any:
        """Gives the layout, with its memory planned."""
        streaming_machine(self.built, wish)
        return self.compiled.layout


@dataclass(frozen=True)
class RunPlan:
    """`before` are the tokens of a resumed prefix. An `image` is given to the chip as it is."""

    workload: Any
    image: bytes | None
    before: tuple[int, ...]
    drafts: tuple[int, ...]


def plan_run(
    target: Target,
    *,
    image: FilePath | None,
    tokens: Tokens | None,
    generate: int,
    resume: FilePath | None,
    drafts: Tokens | None,
    seed: int,
) -> RunPlan:
    layout, wish = target.layout, "check drafts" if resume is None else "resume"
    if (resume is not None or drafts is not None) and not isinstance(layout, StreamingLayout):
        target.require_streaming(wish)
    # Weights are slow to load, so the other files are refused first.
    guesses = () if drafts is None else read_ids(drafts, layout.network.vocabulary)
    check_length(layout, len(guesses), 0)
    if resume is not None:
        prefix_origin(Path(resume))
    job = open_job(layout, image, tokens, generate, seed, target.model)
    if resume is None and drafts is None:
        return RunPlan(job.workload, job.image, (), ())
    planned = target.require_streaming(wish)
    workload: Any = job.workload
    prompt, before = workload.prompt, ()
    if resume is not None:
        prefix = read_prefix(Path(resume), planned, workload)
        workload, before = replace(workload, context=prefix.context), prefix.tokens
        if tokens is None:
            prompt, generate = (prefix.following,), max(0, generate - 1)
    return RunPlan(with_tokens(layout, workload, prompt, generate, len(before) + len(guesses)), None, before, guesses)
