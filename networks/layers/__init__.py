"""A file for each type of sub-layer, with its sizes, its tensors and its counts."""
