"""Run flake8 as if some plugins were not installed, for which it has no option.

flake8_without.py DISTRIBUTION[,DISTRIBUTION] [FLAKE8 ARGUMENTS]
"""

import importlib.metadata
import sys

from flake8.main.cli import main

if __name__ == "__main__":
    hidden = {importlib.metadata.distribution(name).name for name in sys.argv[1].split(",")}
    visible = [found for found in importlib.metadata.distributions() if found.name not in hidden]
    importlib.metadata.distributions = lambda **_: visible
    sys.exit(main(sys.argv[2:]))
