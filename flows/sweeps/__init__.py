"""Design-space sweeps: a cost model scores every point, and the best are then built."""
