"""The vector engine, which also does attention and routing."""
