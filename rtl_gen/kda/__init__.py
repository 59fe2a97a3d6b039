"""The KDA state-update unit."""
