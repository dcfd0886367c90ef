"""Work in other processes: one scheduler and one protocol, for this machine's cores or Ray's."""
