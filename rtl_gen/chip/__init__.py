"""A whole decode chip, and what joins the three units to it."""
