"""A chip: its parameters, its instruction set and its latencies."""
