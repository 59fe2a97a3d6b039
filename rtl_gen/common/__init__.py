"""Parts that all units are built from."""
