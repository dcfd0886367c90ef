"""The command line: parse, call, show. Each subcommand imports the heavy parts when it runs."""
