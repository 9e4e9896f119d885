"""Turns LogMiner's rows into committed, typed changes. Start with `window.py`."""
