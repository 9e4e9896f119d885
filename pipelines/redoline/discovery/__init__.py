"""Which tables the config names, what each becomes in ClickHouse, and whether both ends are ready."""
