"""Cells, memories, nodes and devices, and what is assumed of them."""
