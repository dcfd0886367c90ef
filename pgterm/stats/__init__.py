"""Statistics of learning curves, within a run and over seeds. They load no Numba."""
