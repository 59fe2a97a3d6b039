"""Float references and bit-exact models of the units."""
