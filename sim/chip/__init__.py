"""Simulates a whole chip against a model of its memory."""
