"""Curves as they unfold. A live run and a replay differ only in who writes the log."""
