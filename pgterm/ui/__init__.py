"""What features draw with: words, tables, charts, widgets and option parsing. It loads no Numba."""
