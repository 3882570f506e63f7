import sys

from runpyd.cli import main

sys.exit(main())
