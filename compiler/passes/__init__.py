"""A file for each pass, but for `tile`, which has a folder of its own."""
