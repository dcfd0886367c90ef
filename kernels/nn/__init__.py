"""Networks: their layers, the distributions at their outputs, the losses, and Adam."""
