"""Parallel DML: which statements run so, and the transactions of their execution servers."""

from __future__ import annotations

import re

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.redo.records import Transaction
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.tables import Table

DEFAULT_DEGREE = 2
_HINTS = re.compile(r"\s*\w+\s*/\*\+(.*?)\*/", re.DOTALL)
_PARALLEL = re.compile(r"\bPARALLEL\b(?:\s*\([^)]*?\b(\d+)\s*\))?")


def degree_of(sql: str, session: Session) -> int:
    """Return how many servers share the statement's rows. Without parallel DML, a hint reaches only its query."""
    hints = found[1].upper() if (found := _HINTS.match(sql)) else ""
    if not (session.parallel_dml or "ENABLE_PARALLEL_DML" in hints) or "DISABLE_PARALLEL_DML" in hints:
        return 1
    if hint := _PARALLEL.search(hints):
        return int(hint[1] or DEFAULT_DEGREE)
    return DEFAULT_DEGREE if session.parallel_dml == "FORCE" else 1


def require_unchanged(session: Session, table: Table) -> None:
    session.require_settled(table)
    if session.transaction and table in session.transaction.tables and not session.database.settings.is_23ai:
        raise OracleError(12839, "cannot modify an object in parallel after modifying it")


def server_transaction(session: Session, coordinator: Transaction, server: int) -> Transaction:
    """Only the redo is a server's own. The rows, their locks and their undo stay with the coordinator."""
    if server not in coordinator.children:
        child = coordinator.children[server] = session.new_transaction()
        child.parent, child.anomalies = coordinator, coordinator.anomalies
    return coordinator.children[server]
