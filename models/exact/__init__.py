"""Integer models that give the same bits as the RTL."""
