"""The variance lab: exact on finite tasks, and measured on a real run."""
