"""Training on a GPU: a whole group of runs, or only the gradient steps of a run on the CPU."""
