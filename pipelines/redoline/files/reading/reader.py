"""The entry point for reading a file: it detects the format, and then converts the values."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from redoline.core.table import Column, Table
from redoline.files.reading import parquet
from redoline.files.reading.conventions import Conventions
from redoline.files.reading.conversion import Conversion
from redoline.files.reading.errors import FileError
from redoline.files.reading.options import ImportOptions
from redoline.files.reading.rows import Rows
from redoline.files.reading.spool import layout_of, read_spool


def read_file(
    path: Path,
    table: Table,
    columns: Sequence[Column],
    options: ImportOptions,
    *,
    hidden: Collection[str],
    character_lengths: Mapping[str, int],
) -> Iterator[Rows]:
    """Yield these columns of the file's rows, typed as by `values.typed`. No batch is empty.

    A file is known to be whole only at its end, so nothing may be kept until then. No error quotes a value of the
    `hidden` columns. `character_lengths` has the columns that are declared in characters, such as CHAR(3 CHAR).
    A file with no rows raises NoRowsError, unless its feedback says that there were none.
    """
    if not path.is_file():  # a pipe will not do, as detecting a format may take a second reading
        raise FileError(f"{path} is not a file.", remedy="Name a file on disk.")
    is_text = path.suffix.lower() not in parquet.SUFFIXES
    try:
        if not is_text:
            conventions = Conventions(options, columns, partial(parquet.read_parquet, path, table, columns, options))
        elif layout := layout_of(path, table, columns, options):
            read = partial(read_spool, path, layout, options)
            conventions = Conventions(options, columns, read, layout.separator, layout.is_spool)
        else:
            return
        yield from map(Conversion(table, conventions, hidden, character_lengths, is_text).typed, conventions.read())
    except (OSError, pa.ArrowException) as error:
        raise FileError(
            f"{path} cannot be read: {error}", remedy="Check that it is whole, and of the kind that its name says."
        ) from None
