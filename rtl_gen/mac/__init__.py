"""The MAC array with fused dequantization."""
