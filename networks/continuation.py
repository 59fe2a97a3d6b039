"""The host's side of generating text: it chooses each token, turns it into text, and says when to stop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..hw.formats.blocks import Floats
from .sampling import Sampler
from .text import Tokenizer


@dataclass(frozen=True, kw_only=True)
class Rules:
    """A sequence stops before any of the `ends`, and before the token that would complete one of the `stop_texts`."""

    sampler: Sampler
    seed: int
    ends: frozenset[int]
    stop_texts: tuple[str, ...]
    tokenizer: Tokenizer | None


class Continuation:
    """Up to `most` tokens that follow the ids of sequence `number`. They are `taken`, and `following` is the next.

    With a tokenizer, `text` is the `opening` and then theirs, up to any stop text. `hear` is told it as it grows.
    """

    def __init__(
        self,
        rules: Rules,
        number: int,
        ids: Sequence[int],
        most: int,
        opening: str = "",
        hear: Callable[[str], object] | None = None,
    ) -> None:
        self._rules, self._most, self._opening, self._hear = rules, most, opening, hear
        self._rng = np.random.default_rng([rules.seed, number])
        self._text_of = rules.tokenizer.incremental_decoder(ids) if rules.tokenizer else lambda _: ""
        self._generated, self._told = "", 0
        self.taken: list[int] = []
        self.following, self.has_stopped = 0, False

    @property
    def text(self) -> str | None:
        return self._opening + self._generated if self._rules.tokenizer else None

    def choose(self, logits: Floats) -> int | None:
        """The next position's token, or None if there is to be no such position."""
        token = self.following = self._rules.sampler.choose(logits, self._rng)
        if len(self.taken) == self._most:
            return None
        self.has_stopped = token in self._rules.ends
        if not self.has_stopped:
            text = self._generated + self._text_of(token)
            places = [text.find(each) for each in self._rules.stop_texts if each in text]
            self._generated, self.has_stopped = text[: min(places, default=None)], bool(places)
        self.tell(withheld=self._doubtful())
        if self.has_stopped:
            return None
        self.taken.append(token)
        return token

    def tell(self, withheld: int = 0) -> None:
        """Passes on the text that has not been heard, but for its last characters."""
        text = self.text or ""
        if self._hear and (unheard := text[self._told : len(text) - withheld]):
            self._told += len(unheard)
            self._hear(unheard)

    def _doubtful(self) -> int:
        """How many of the last characters may yet prove to start a stop text."""
        starts = (each[:length] for each in self._rules.stop_texts for length in range(1, len(each)))
        return max((len(each) for each in starts if self._generated.endswith(each)), default=0)
