"""Training on a GPU: a whole `group` of runs at once, or as a `device` for one that the host plays."""
