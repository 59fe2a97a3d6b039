"""A file for each type of sub-layer, which writes it as a graph."""
