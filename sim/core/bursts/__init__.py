"""The bursts of commands that make up a random program, in a file for each kind of engine."""
