"""Single-row functions. Importing a module registers its functions."""

from redoline_sandbox.oracle.queries.functions import casts, general, numeric, temporal, text
from redoline_sandbox.oracle.queries.functions.registry import call

__all__ = ["call", "casts", "general", "numeric", "temporal", "text"]
