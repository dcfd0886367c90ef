"""The stepper and the lessons."""
