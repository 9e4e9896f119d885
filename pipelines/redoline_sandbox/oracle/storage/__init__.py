"""Tables, row versions, transactions and users."""
