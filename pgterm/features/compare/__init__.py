"""Variants compared over their seeds, and with a user's own CSV."""
