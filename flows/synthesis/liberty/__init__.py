"""Reads and writes Liberty files."""
