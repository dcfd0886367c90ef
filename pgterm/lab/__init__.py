"""Hand-sized exercises. They load no Numba."""
