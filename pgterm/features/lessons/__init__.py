"""The stepper, and lessons whose text is in `texts/`, as docs/reference/lessons.md describes."""
