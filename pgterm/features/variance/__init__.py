"""The variance lab: each estimator's bias and variance, exact or measured on a real run."""
