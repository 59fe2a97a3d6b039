"""What a model holds, reads and computes, counted from its sizes alone."""
