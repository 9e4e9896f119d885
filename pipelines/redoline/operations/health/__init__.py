"""Health: its checks, and the ways in which they and the tables' figures are made known."""
