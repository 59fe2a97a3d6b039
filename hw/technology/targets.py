"""What a service must do, and which fleets may be tried for it."""

from typing import ClassVar, Literal, Self

from pydantic import Field as Choice
from pydantic import model_validator

from ..params import Choices
from .assumptions import sourced
from .systems import MAX_CONTEXT, MAX_DEVICES

MAX_USERS = 1 << 24
FIRST_TOKEN_SHARE = 0.95


class Target(Choices):
    """All users decode at once, and a new request arrives, at random, for each one that ends."""

    kind: ClassVar[str] = "plan"

    users: int = sourced(..., 1, MAX_USERS, "users who decode at once")
    speed: float = sourced(..., 0.01, 1e6, "least tokens per second for each")
    first_token: float = sourced(..., 0.001, 1e6, "seconds within which 95% of requests get their first token")
    prompt: int = sourced(..., 1, MAX_CONTEXT, "tokens in a prompt")
    output: int = sourced(..., 1, MAX_CONTEXT, "tokens in an answer")
    pools: Literal["any", "shared", "separate"] = Choice(
        default="any", description="whether prompts and decoding run on the same devices"
    )
    max_count: int = sourced(576, 1, MAX_DEVICES, "most devices in one replica")

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.prompt + self.output > MAX_CONTEXT:
            raise ValueError(f"prompt and output add up to over {MAX_CONTEXT:,} tokens; lower either")
        return self

    @property
    def tokens_per_s(self) -> float:
        return self.users * self.speed

    @property
    def requests_per_s(self) -> float:
        return self.tokens_per_s / self.output

    @property
    def context(self) -> int:
        """The mean length of a sequence that is decoding."""
        return self.prompt + self.output // 2
