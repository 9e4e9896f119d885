"""What a pipeline remembers, and the locks under which it is written."""
