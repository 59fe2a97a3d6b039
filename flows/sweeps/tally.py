"""Says how much of a stage is left."""

import time

from ...toolchain.progress import Progress

_EVERY_S = 2.0


class Tally:
    """Reports a stage's progress every few seconds. A stage whose results were all stored reports nothing."""

    def __init__(self, done_word: str, total: int, progress: Progress, things: str = "points") -> None:
        self._words, self._total, self._progress = (done_word, things), total, progress
        self._done = self._worked = 0
        self._started, self._shown = time.monotonic(), 0.0

    def count(self, finished: int, *, is_work: bool) -> None:
        self._done, self._worked = self._done + finished, self._worked + finished * is_work
        now, left = time.monotonic(), self._total - self._done
        if not is_work and (not left or self._shown):
            return
        if left and self._shown and now < self._shown + _EVERY_S:
            return
        rest = f"; {left:,} left" * bool(left)
        if left and self._worked:
            rest += f", about {left * (now - self._started) / self._worked:,.0f} s"
        self._progress(f"{self._words[0]} {self._done:,} of {self._total:,} {self._words[1]}{rest}")
        self._shown = now
