"""How fast pgterm runs on this machine."""
