"""The main figures of systems whose layouts are chosen. Each is worked out when it is first read."""

from functools import cached_property

from .memory import missing_bytes
from .passes import decode_pass, tokens_per_step
from .points import Points, Values
from .power import part_watts
from .prompts import Prompt
from .timing import Work, total


class Figures:
    """Power and cost are those of decoding, with no prompts."""

    def __init__(self, points: Points) -> None:
        self.points = points

    @cached_property
    def _ideal(self) -> Work:
        return Work.of(self.points, decode_pass(self.points, ideal=True))

    @cached_property
    def step_ms(self) -> Values:
        return 1000 * Work.of(self.points, decode_pass(self.points)).seconds()

    @property
    def bound_ms(self) -> Values:
        return 1000 * self._ideal.bound_seconds()

    @property
    def tokens_per_s_per_user(self) -> Values:
        return 1000 * tokens_per_step(self.points) / self.step_ms

    @property
    def tokens_per_s(self) -> Values:
        return self.tokens_per_s_per_user * self.points.params.batch

    @cached_property
    def first_token_ms(self) -> Values:
        return 1000 * Prompt.of(self.points).seconds()

    @property
    def first_token_bound_ms(self) -> Values:
        return 1000 * Prompt.of(self.points, ideal=True).bound_seconds()

    @cached_property
    def missing_gb(self) -> Values:
        return missing_bytes(self.points) / 1e9

    @cached_property
    def watts(self) -> Values:
        return total(part_watts(self._ideal, self.step_ms / 1000).values())

    @property
    def joules_per_token(self) -> Values:
        return self.watts / self.tokens_per_s

    @property
    def dollars_per_hour(self) -> Values:
        hardware = self.points.hardware
        return 3600 * (self.points.layout.count * hardware.dollars_per_s + self.watts * hardware.dollars_per_joule)

    @property
    def dollars_per_million_tokens(self) -> Values:
        return 1e6 * self.dollars_per_hour / (3600 * self.tokens_per_s)
