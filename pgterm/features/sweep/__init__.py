"""A grid of settings, trained over several seeds."""
