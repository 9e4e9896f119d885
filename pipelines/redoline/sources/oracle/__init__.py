"""Reads Oracle: its catalog, its tables and its redo logs. Never writes to it."""
