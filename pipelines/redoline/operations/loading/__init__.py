"""Fills a stage with a table's rows, for the writer to swap in."""
