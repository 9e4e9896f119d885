"""The CDC runtime: one coordinator reads the redo, and a worker for each table writes it. Begin at `coordinator`."""
