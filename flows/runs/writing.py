"""The options of `run` that concern text: prompts, sampling, and where to stop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from ...compiler.images.job import Request
from ...inputs.errors import InputError
from ...inputs.messages import show
from ...networks.continuation import Continuation, Rules
from ...networks.sampling import Sampler
from ..chips.run_plans import Target
from ..chips.token_files import MAX_SEQUENCES

MAX_STOPS, MAX_STOP_CHARACTERS = 64, 256

Stops = int | str | Iterable[int | str]
Hearer = Callable[[str], object]


@dataclass(frozen=True)
class Writing:
    """A run that has text, samples or may stop early. `prompts` are the texts that were given, and `ids` theirs."""

    rules: Rules
    prompts: tuple[str, ...]
    ids: tuple[tuple[int, ...], ...]

    @classmethod
    def of(
        cls,
        target: Target,
        prompt: str | Iterable[str] | None,
        temperature: float | None,
        top_p: float | None,
        stop: Stops,
        seed: int,
        *,
        resumes: bool,
    ) -> Self | None:
        """Returns None if the run has no text, sampling or stop.

        A prompt that `resumes` a prefix gets no opening token.
        """
        temperature = float(top_p is not None) if temperature is None else temperature
        sampler = Sampler(temperature, 1.0 if top_p is None else top_p)
        stops, prompts = _checked_stops(stop, target.network.vocabulary), _checked_prompts(prompt)
        if not (prompts or stops or sampler.temperature):
            return None
        stop_texts = tuple(each for each in stops if isinstance(each, str))
        tokenizer = target.model.tokenizer() if prompts or stop_texts else None
        target.model.require("sample or stop early")
        ends = {int(each) for each in stops if not isinstance(each, str)}
        if tokenizer:
            ends |= {token for token in map(tokenizer.special_id, stop_texts) if token is not None}
        ids = list[tuple[int, ...]]()
        if tokenizer and prompts:
            ends |= tokenizer.ends
            ids += (tokenizer.encode(each, as_prompt=not resumes) for each in prompts)
        if () in ids:
            raise InputError(f"the prompt {show(prompts[ids.index(())])!r} has no tokens; give at least a word")
        rules = Rules(sampler=sampler, seed=seed, ends=frozenset(ends), stop_texts=stop_texts, tokenizer=tokenizer)
        return cls(rules, prompts, tuple(ids))

    def continuations(
        self, requests: Sequence[Request], before: tuple[int, ...], hear: Hearer | None = None
    ) -> list[Continuation]:
        """Returns a continuation for each request, after the ids `before` it.

        Only the first one's text goes to `hear`.
        """
        tokenizer = self.rules.tokenizer
        openings = self.prompts or [tokenizer.decode(each.prompt) if tokenizer else "" for each in requests]
        return [
            Continuation(self.rules, at, before + request.prompt, request.generate, opening, None if at else hear)
            for at, (request, opening) in enumerate(zip(requests, openings, strict=True))
        ]


def _checked_prompts(prompt: str | Iterable[str] | None) -> tuple[str, ...]:
    if prompt is None:
        return ()
    is_one = isinstance(prompt, str) or not isinstance(prompt, Iterable)
    prompts = (prompt,) if is_one else tuple(islice(prompt, MAX_SEQUENCES + 1))
    if not (0 < len(prompts) <= MAX_SEQUENCES and all(isinstance(each, str) for each in prompts)):
        raise InputError(f"a prompt is a text, or a list of 1 to {MAX_SEQUENCES:,} texts; give ids as tokens")
    return tuple(map(str, prompts))


def _checked_stops(stop: Stops, vocabulary: int) -> tuple[int | str, ...]:
    stops = (stop,) if isinstance(stop, str) or not isinstance(stop, Iterable) else tuple(islice(stop, MAX_STOPS + 1))
    if len(stops) > MAX_STOPS:
        raise InputError(f"there are over {MAX_STOPS} stops; give fewer")
    for each in stops:
        is_id = isinstance(each, int | np.integer) and 0 <= each < vocabulary
        if not (is_id or (isinstance(each, str) and 0 < len(each) <= MAX_STOP_CHARACTERS)):
            raise InputError(
                f"cannot stop at {show(each)!r}; give an id from 0 to {vocabulary - 1}, "
                f"or a text of 1 to {MAX_STOP_CHARACTERS} characters"
            )
    return stops
