"""Checking a student's own function against the definition, or an environment's interface."""
