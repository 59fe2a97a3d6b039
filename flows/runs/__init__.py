"""Compiles, runs and scores a model on a chip, and accounts for the cycles of a run."""
