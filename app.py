"""Crossband's web app: `python app.py`."""

from crossband.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["ui"]))
