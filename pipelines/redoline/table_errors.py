"""Tells the errors that concern only one table from those that concern the whole pipeline."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from redoline.core.errors import (
    ClickHouseError,
    LoggingGapError,
    LossError,
    OracleError,
    RedoGapError,
    RedolineError,
    TableError,
    TransientError,
)
from redoline.core.route import Route
from redoline.destinations.clickhouse.client import LOGIN_FAILED
from redoline.sources.oracle.session import LOGIN_FAILED as ORACLE_LOGIN_FAILED

# Oracle's errors of syntax, names, rights, locks and undo, and the driver's, never quote a row's value.
_QUOTES_NO_VALUE = re.compile(r"ORA-009|ORA-0(0054|1031|1555|1591|8180)|DP[IY]-|$")


@contextmanager
def as_table_error(route: Route) -> Iterator[None]:
    """Turn a database's refusal into this table's error, unless the refusal is transient or concerns the login."""
    try:
        yield
    except (ClickHouseError, OracleError) as error:
        if isinstance(error, TransientError) or error.code in (*LOGIN_FAILED, *ORACLE_LOGIN_FAILED):
            raise
        raise table_error(route, error) from None


def table_error(route: Route, error: RedolineError) -> TableError:
    cause = f"{route.source}: {error.cause}"
    if isinstance(error, OracleError) and route.hides_values and not _QUOTES_NO_VALUE.match(error.code):
        cause = f"{route.source}: Oracle gave {error.code}, whose text is withheld, as it may quote a hidden value."
    if isinstance(error, RedoGapError | LoggingGapError):
        return LossError("redo" if isinstance(error, RedoGapError) else "logging", cause, remedy=error.remedy)
    return TableError(cause, remedy=error.remedy)
