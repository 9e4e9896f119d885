"""Gets each statement to a server on which it is right: a lone one, a replica, or one of ClickHouse Cloud's."""
