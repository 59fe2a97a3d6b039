"""What a streaming chip leaves in memory for a later run to go on from."""

from dataclasses import dataclass
from typing import Literal

# A draft run leaves the state as it was and logs the KDA unit's projected inputs. A replay steps the state from those.
Mode = Literal["decode", "draft", "replay"]


@dataclass(frozen=True)
class Context:
    """The state after `position` tokens, and an entry of the cache for each. Drafts add to the cache and the log."""

    position: int
    state: bytes
    cache: bytes
    log: bytes = b""
