"""Searching for good settings, and judging them on seeds that took no part."""
