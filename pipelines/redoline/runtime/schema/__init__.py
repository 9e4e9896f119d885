"""Follows schema changes: `watch` notices one, `survey` understands it, and `apply` changes the target."""
