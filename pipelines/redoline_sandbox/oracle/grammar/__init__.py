"""From SQL text to tokens and syntax trees."""
