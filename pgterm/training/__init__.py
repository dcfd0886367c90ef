"""Training: collect, estimate advantages, update, evaluate. Start reading at `trainer.py`."""
