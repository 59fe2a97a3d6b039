"""Model descriptions, float references and bit-exact models."""
