import sys

from fairbandit.cli import main

sys.exit(main())
