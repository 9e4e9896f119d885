"""The table that the sample files hold."""

from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from redoline.core.names import TableName
from redoline.core.table import Table
from redoline.files.reading import ImportOptions, read_file
from redoline.sources.oracle.types import column_of

SAMPLES = Path(__file__).parent / "samples"


def column(name, data_type, length=22, precision=None, scale=None, *, nullable=True):
    return column_of(name, data_type, length, precision, scale, nullable=nullable)


def table_of(*columns):
    key = column("ID", "NUMBER", 22, 9, 0, nullable=False)
    return Table(name=TableName("APP", "ORDERS"), object_id=1, columns=(key, *columns), key=("ID",))


def batches(path, table, *, columns=None, hidden=(), character_lengths=None, **options):
    wanted, options = columns or table.columns, ImportOptions(**options)
    return list(read_file(path, table, wanted, options, hidden=hidden, character_lengths=character_lengths or {}))


def rows(path, table, **options):
    return [tuple(row.values()) for it in batches(path, table, **options) for row in it.batch.to_pylist()]


def utc(*fields):
    return datetime(*fields, tzinfo=UTC)


ORDERS = table_of(
    column("CUSTOMER", "VARCHAR2", 20),
    column("STATUS", "CHAR", 4),
    column("AMOUNT", "NUMBER", 22, 10, 2),
    column("ORDERED", "DATE"),
    column("SHIPPED", "TIMESTAMP(6)"),
)
EXPECTED = [
    (1, "Müller, Jörg", "PAID", Decimal("1234.5"), utc(2024, 3, 15), utc(2024, 3, 16, 14, 5, 9, 250000)),
    (2, 'The "Anchor"', "NEW ", Decimal("0.99"), utc(1999, 12, 1), None),
    (3, None, "PAID", Decimal("-20"), utc(2024, 2, 29), utc(2024, 3, 1, 0, 30)),
    (4000, "O'Neil", None, None, utc(2023, 1, 2), utc(2023, 1, 3, 12, 0, 0, 1)),
]
# What each sample cannot say for itself.
FLAGS = {
    "plain.csv": {},
    "sqlplus_markup.csv": {"date_format": "DD-MON-RR"},
    "sqlplus_colsep.lst": {},
    "sqlcl_german.csv": {},
    "sqlcl_loader.ldr": {"no_header": True},
}
