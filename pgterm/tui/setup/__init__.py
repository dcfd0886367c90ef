"""The first screen: choosing what to train."""
