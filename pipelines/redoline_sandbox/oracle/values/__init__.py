"""Oracle's data types: how values are held, converted, printed and stored."""
