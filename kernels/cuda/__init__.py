"""CUDA kernels that train a group of runs at once. Every sum has a fixed order, so a run repeats.

`product` and `passes` are the networks. An iteration is `play`, `advantages`, `descent` and
`figures`, over the arrays that `state` describes. `driver` and `compiling` are the way to the GPU.
"""
