"""CUDA kernels. Every sum has a fixed order, and none uses an atomic, so a run repeats."""
