"""One folder for each thing that a user does. pyproject.toml states which may import which."""
