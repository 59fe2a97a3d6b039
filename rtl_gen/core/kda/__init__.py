"""The KDA engine: the unit with its tokens and its state."""
