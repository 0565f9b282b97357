"""Runs an experiment: python launch.py --config=configs/bdhn.py"""

import sys

from palmjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
