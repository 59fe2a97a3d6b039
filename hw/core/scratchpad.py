"""Which engines use the scratchpad."""

from .instructions import Engine

# The names of each engine's ports to the scratchpad, in the order in which a bank serves them.
SCRATCH_READS = {Engine.VECTOR: "reads", Engine.KDA: "reads", Engine.ATTNRES: "reads", Engine.STORE: "scratch"}
SCRATCH_WRITES = {
    Engine.VECTOR: "write",
    Engine.MATRIX: "writes",
    Engine.KDA: "writes",
    Engine.ATTNRES: "writes",
    Engine.LOAD: "scratch",
}
