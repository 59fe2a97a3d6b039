"""Float64 references: the truth that the exact models are held to."""
