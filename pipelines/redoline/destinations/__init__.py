"""Where changes and rows are written."""
