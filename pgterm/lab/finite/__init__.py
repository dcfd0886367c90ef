"""Finite problems, on which a gradient and its estimators' errors can be computed exactly."""
