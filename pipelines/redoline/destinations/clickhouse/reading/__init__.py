"""Reads tables and queries out of ClickHouse, as Arrow. Start at `reading.py`."""
