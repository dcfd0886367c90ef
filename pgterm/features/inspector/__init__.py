"""One update of a saved run, recomputed and taken apart. It writes nothing."""
