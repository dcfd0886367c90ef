"""Collecting from an environment in Python: in this process, or in several."""
