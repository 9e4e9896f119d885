"""Follows schema changes: `watch` notices one, `schema_history` understands it, and `apply` changes the target."""
