"""Measurements that take many runs."""
