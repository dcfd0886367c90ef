import sys

from pgterm.cli import main

sys.exit(main())
