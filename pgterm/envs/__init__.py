"""Environments: what can be trained, and the simulators that step it."""
