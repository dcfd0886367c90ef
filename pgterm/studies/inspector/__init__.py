"""Recomputing one update of a saved session, and taking it apart. It writes nothing."""
