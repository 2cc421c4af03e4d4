import sys

from libero_mjx.cli import main

if __name__ == "__main__":
    sys.exit(main())
