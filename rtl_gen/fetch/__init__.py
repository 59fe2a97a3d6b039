"""The fetch thread and the memory port."""
