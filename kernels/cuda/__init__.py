"""CUDA kernels that train a group of runs at once. Every sum has a fixed order, so a run repeats.

An iteration is `play`, `advantages`, `descent` and `figures`, over the arrays that `state`
describes. docs/internals/cuda.md has a line for each file.
"""
