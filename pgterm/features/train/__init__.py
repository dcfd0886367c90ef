"""Starting a run: `train`, `resume` and `envs`, and the Train tab."""
