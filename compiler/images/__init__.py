"""The forms that a model takes in memory, each with the part of the program that depends on it."""
