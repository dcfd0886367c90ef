"""Session folders: the log, the checkpoints, and who may write them."""
