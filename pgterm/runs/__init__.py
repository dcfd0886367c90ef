"""A run's life: starting, branching, saving, resuming and rewinding it."""
