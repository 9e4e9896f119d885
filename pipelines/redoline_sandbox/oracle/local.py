"""Sessions in the server's own process, for seeding tables and for tests."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.grammar.statements import analyse
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.values.types import Row

Binds = Sequence[Any] | Mapping[str, Any]


class LocalSession:
    """An in-process session with python-oracledb's calls. It raises ORA-00054 instead of waiting for a lock."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.rowcount = 0

    def execute(self, sql: str, binds: Binds | None = None) -> list[Row]:
        """Return the rows of a query, or of a RETURNING clause."""
        outcome = self._session.execute(sql, _in_order(sql, binds or ()))
        self.rowcount = outcome.rowcount or len(outcome.rows)
        return outcome.python_rows(self._session.nls)

    def executemany(self, sql: str, rows: Iterable[Binds]) -> None:
        self.rowcount = 0
        for binds in rows:
            self.rowcount += self._session.execute(sql, _in_order(sql, binds)).rowcount

    def callproc(
        self, name: str, parameters: Sequence[Any] = (), keyword_parameters: Mapping[str, Any] | None = None
    ) -> None:
        named = keyword_parameters or {}
        labels = [""] * len(parameters) + [f"{keyword} => " for keyword in named]
        arguments = ", ".join(f"{label}:{number}" for number, label in enumerate(labels, start=1))
        self.execute(f"BEGIN {name}({arguments}); END;", [*parameters, *named.values()])

    def commit(self) -> None:
        self._session.commit()

    def rollback(self) -> None:
        self._session.rollback()

    def close(self) -> None:
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _in_order(sql: str, binds: Binds) -> Sequence[Any]:
    shape = analyse(sql)
    if isinstance(binds, Sequence):
        return [*binds, *[None] * shape.returned_binds] if len(binds) < len(shape.bind_names) else binds
    by_name = {name.upper(): value for name, value in binds.items()}
    if not by_name.keys() <= set(shape.bind_names):
        raise OracleError(1036, "illegal variable name/number")
    return [by_name[name] for name in shape.bind_names if name in by_name] + [None] * shape.returned_binds
