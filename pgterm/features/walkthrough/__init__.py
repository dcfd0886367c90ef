"""A real network trained one update at a time, with a key for each stage."""
