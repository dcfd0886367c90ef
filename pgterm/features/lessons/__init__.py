"""The stepper, and lessons whose text is in `texts/`. docs/lessons.md says how to write one."""
