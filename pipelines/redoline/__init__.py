"""Keeps ClickHouse tables an exact, fresh copy of Oracle tables."""
