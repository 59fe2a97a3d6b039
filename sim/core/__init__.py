"""Benches for the blocks of the core."""
