"""Benches for the memory port and the engines that use it."""
