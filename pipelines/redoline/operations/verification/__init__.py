"""Compares a copy with Oracle, and repairs what differs."""
