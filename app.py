"""Crossband's web app: `python app.py`."""

from crossband.ui import launch

if __name__ == "__main__":
    launch()
