"""What a chip leaves in memory for a later run to go on from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Context:
    """The state after `position` tokens, and an entry of the cache for each."""

    position: int
    state: bytes
    cache: bytes
