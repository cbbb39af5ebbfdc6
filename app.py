"""Crossband's web app: `python app.py`."""

import sys

from crossband.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["ui", *sys.argv[1:]]))
