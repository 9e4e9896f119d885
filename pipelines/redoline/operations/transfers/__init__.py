"""The ways in and out beside the redo: polls, files, the archive and export."""
