import sys

from pgterm.cli.main import main

sys.exit(main())
