"""Rigid bodies in a plane, simulated as MuJoCo and Box2D simulate them, but inside the kernels.

`planar.py` and `constraints.py` are jointed robots with soft contacts, compiled by `tracer.py`.
`world.py` and the files that it names are the lunar lander, with hard contacts.
"""
