"""Where changes and rows come from."""
