"""Oracle's rows as a target needs them: shaped, completed, or looked up by key."""
