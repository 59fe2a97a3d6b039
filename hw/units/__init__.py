"""The three units: their parameters, number formats, ports and stages."""
