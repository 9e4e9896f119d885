"""The one writer of live tables and cursors, and how others ask things of it. Begin at `writer`."""
