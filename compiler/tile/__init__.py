"""Turns each node of a graph into commands of a size that the engines take, with a file for each family of nodes."""
