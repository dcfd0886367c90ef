"""What the command line and the TUI both show of a session. All of it comes from the log."""
