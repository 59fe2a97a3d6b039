"""The cycle model: it plays a program through the table of latencies, without its numbers."""
