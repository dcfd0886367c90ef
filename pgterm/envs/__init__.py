"""Environments: what can be trained, and how batches are collected from it."""
