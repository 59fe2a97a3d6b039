"""The vector engine."""
