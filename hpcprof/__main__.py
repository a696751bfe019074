"""`python -m hpcprof`, which is the same program as `hpcprof`."""

import sys

from hpcprof.cli.main import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
