"""Training: collect, assign credit, update, evaluate. It yields records and draws nothing."""
