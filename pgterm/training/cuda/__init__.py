"""Training on a GPU: a whole `group` of runs, or the gradient steps of one that the host plays."""
