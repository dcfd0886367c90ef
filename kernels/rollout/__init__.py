"""Collecting a batch, and the scans and statistics over it."""
