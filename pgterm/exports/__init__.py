"""Sessions as files for other programs. Each function gives the file's bytes."""
