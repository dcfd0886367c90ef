"""Experiments as data: each TOML file holds its runs, figures, claims and rules."""
