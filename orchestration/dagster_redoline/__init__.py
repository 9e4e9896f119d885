"""Redoline on Dagster: assets, sensors, checks, IO managers and the command line."""
