"""Discovery: which Oracle tables the config names, and what each becomes in ClickHouse."""
