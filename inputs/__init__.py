"""Errors, and the readers of users' files and numbers."""
