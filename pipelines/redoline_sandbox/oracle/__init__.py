"""A small simulated Oracle that the unmodified python-oracledb driver can talk to. See docs/sandbox.md."""

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.local import LocalSession
from redoline_sandbox.oracle.server import OracleServer

__all__ = ["LocalSession", "OracleError", "OracleServer"]
