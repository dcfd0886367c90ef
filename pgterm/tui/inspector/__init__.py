"""One real update, taken apart."""
