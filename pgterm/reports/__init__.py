"""What can be asked about a saved session, and the records that answer.

`--json` prints these records, and the TUI gets the same ones from its worker process.
"""
