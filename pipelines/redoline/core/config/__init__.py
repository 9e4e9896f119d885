"""The config: its sections, and the reading of its file."""
