"""The simulator for any Gymnasium environment, and what makes a user's own safe to train on."""
