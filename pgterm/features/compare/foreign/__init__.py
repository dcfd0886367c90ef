"""Learning curves from other programs' logs. `gathering.py` is the way in."""
