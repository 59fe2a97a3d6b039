"""Rounds a network's matrices to the formats that a chip multiplies."""
