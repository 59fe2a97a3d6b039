"""Finding, fetching and running outside programs, and the cache of their results."""
