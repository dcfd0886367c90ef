"""Training on a GPU, behind the same protocols as on the CPU."""
