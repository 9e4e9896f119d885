"""Writes ClickHouse: names, types, and one module per table engine."""
