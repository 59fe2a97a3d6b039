"""The model that a chip runs, the chip compiled for it, and the tokens that it is given."""
