"""The compiler: from a model and a chip's parameters to its memory sizes and its programs."""
