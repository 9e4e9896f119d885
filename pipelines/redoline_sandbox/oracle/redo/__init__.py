"""Redo logs, and LogMiner's view of them."""
