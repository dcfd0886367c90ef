"""With this folder on PYTHONPATH, pgterm's own processes get the stand-in too."""

import sys

if any(word.startswith("pgterm") for word in sys.orig_argv[1:4]):
    import stand_in  # noqa: F401
