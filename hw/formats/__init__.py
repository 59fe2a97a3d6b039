"""Number formats, of the arithmetic and of stored values."""
