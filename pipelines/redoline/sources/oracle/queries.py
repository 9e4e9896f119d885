"""Describes what a polled entry reads: a table, a view or the user's own query."""

import oracledb

from redoline.core.errors import OracleError
from redoline.core.route import Route
from redoline.core.table import Column, Kind
from redoline.core.target import Comments
from redoline.sources.oracle import catalog
from redoline.sources.oracle.catalog import Description, Extent
from redoline.sources.oracle.session import Session
from redoline.sources.oracle.types import Storage, column_of, opaque

# Maps the driver's type names to the catalog's, where they differ.
_TYPES = {
    "VARCHAR": "VARCHAR2",
    "NVARCHAR": "NVARCHAR2",
    "LONG_RAW": "LONG RAW",
    "INTERVAL_YM": "INTERVAL YEAR TO MONTH",
    "INTERVAL_DS": "INTERVAL DAY TO SECOND",
    "TIMESTAMP": "TIMESTAMP({})",
    "TIMESTAMP_TZ": "TIMESTAMP({}) WITH TIME ZONE",
    "TIMESTAMP_LTZ": "TIMESTAMP({}) WITH LOCAL TIME ZONE",
}
_NO_SCALE = -127


def describe_source(session: Session, route: Route) -> Description:
    if not route.query and (route.mode == "cdc" or catalog.extents_of(session, route.source.owner, route.source.name)):
        return catalog.describe(session, route.source)
    query, storage = route.query or f"SELECT * FROM {route.source.sql}", catalog.storage_of(session)
    try:
        columns = tuple(_column(it, storage) for it in session.columns(query))
    except OracleError as error:
        if error.code == "ORA-00942" and not route.query:
            raise catalog.missing_table(session, route.source) from None
        raise
    comments = Comments() if route.query else catalog.comments_of(session, route.source)
    return Description(route.source, 0, Extent(0, "", (), ()), columns, query=query, comments=comments)


def _column(it: oracledb.FetchInfo, storage: Storage) -> Column:
    name = it.type_code.name.removeprefix("DB_TYPE_")
    # A computed number has the precision 0, whatever its scale is said to be.
    precision, scale = (it.precision, it.scale) if it.precision and it.scale != _NO_SCALE else (None, None)
    data_type = _TYPES.get(name, name).format(it.scale or 0)
    length = min(it.internal_size or 22, 2000 if name == "RAW" else 4000)
    column = column_of(it.name, data_type, length, precision, scale, nullable=bool(it.null_ok), storage=storage)
    return opaque(column, name) if column.kind is Kind.UNSUPPORTED else column
