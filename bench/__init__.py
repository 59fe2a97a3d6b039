"""Regenerates the published figures: `python -m bench PART`."""
