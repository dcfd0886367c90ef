"""The Textual interface. It trains in a child process, and draws only from the log."""
