"""The matrix engine: the MAC array with its activations and its window of the cache."""
