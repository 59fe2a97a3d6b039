"""Which engines use the scratchpad."""

from enum import Enum

from .instructions import Engine
from .latencies import latencies_at


class Access(Enum):
    READ = "read"
    WRITE = "write"


# Each engine's ports to the scratchpad, by name, in the order in which a bank serves them.
SCRATCH_PORTS = {
    (Engine.VECTOR, Access.WRITE): "write",
    (Engine.VECTOR, Access.READ): "reads",
    (Engine.MATRIX, Access.WRITE): "writes",
    (Engine.KDA, Access.WRITE): "writes",
    (Engine.KDA, Access.READ): "reads",
    (Engine.ATTNRES, Access.WRITE): "writes",
    (Engine.ATTNRES, Access.READ): "reads",
    (Engine.LOAD, Access.WRITE): "scratch",
    (Engine.STORE, Access.READ): "scratch",
}


def scratch_ports(tokens: int, memory_ports: int, pipeline: int) -> int:
    """The ports of each bank.

    With one token in a step the scratchpad is small, and every clash would delay the token. A bypass needs two.
    """
    return memory_ports if tokens > 1 and not latencies_at(pipeline).bypasses else 2


def row_stride(tokens: int, ports: int) -> int:
    """The distance between a token's rows. With one port it is odd, or a row's write would hold up the next read."""
    return tokens | (ports == 1)
