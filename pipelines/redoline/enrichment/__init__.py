"""Enrichment: converts and masks Oracle's rows for a target, and fills in the values that the redo lacks."""
