"""With this folder on PYTHONPATH, pgterm's own processes get the stand-in too."""

import sys

if any(word.startswith("pgterm") for word in sys.orig_argv[1:4]):
    import stand_in  # noqa: F401
    from pgterm.jobs import process

    process.STOP_SECONDS = 60  # a queued iteration takes the stand-in seconds
