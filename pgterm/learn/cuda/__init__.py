"""The learner on a GPU, behind the same protocol as the CPU's."""
