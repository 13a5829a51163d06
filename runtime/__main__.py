"""`python -m dreamfold` is the `dreamfold` command."""

import sys

from dreamfold.interfaces.cli import main

if __name__ == "__main__":
    sys.exit(main())
