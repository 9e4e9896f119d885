"""Queries and DML, compiled from syntax trees to closures."""
