"""The variance lab, and the four experiments."""
