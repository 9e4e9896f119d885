"""What every layer shares: the config, tables, change batches, positions and errors."""
