"""Turns LogMiner rows into committed, typed changes. No I/O but spill files."""
