"""Reads ClickHouse from Python, as Arrow batches or pandas frames.

reader = Reader.from_config("redoline.yaml", batch_size=10_000)
for frame in reader.table("APP.ORDERS", filter="status = 'paid'").frames():
    ...
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow as pa

from redoline.core.config.export import ReadOptions, Selection, checked
from redoline.core.config.file import read_config
from redoline.core.config.login import ClickHouseLogin
from redoline.core.config.target import TargetConfig
from redoline.core.errors import ConfigError
from redoline.destinations.clickhouse.reading.shapes import Typed
from redoline.destinations.clickhouse.reading.streams import Batches
from redoline.operations.transfers.selections import Finder, Found

__all__ = ["Reader", "Rows"]


@dataclass(frozen=True)
class Rows:
    """A table or a query. Each call reads it afresh."""

    _finder: Finder
    _found: Found

    @property
    def name(self) -> str:
        return self._found.name

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield batches, of which all but the last have `batch_size` rows."""
        size = self._finder.options.batch_size
        held: list[pa.RecordBatch] = []
        count = 0
        with closing(self._read()) as batches:
            for batch in batches:
                while count + len(batch) >= size:
                    yield pa.concat_batches([*held, batch[: size - count]])
                    batch, held, count = batch[size - count :], [], 0
                held.append(batch)
                count += len(batch)
        if count:
            yield pa.concat_batches(held)

    def frames(self) -> Iterator[pd.DataFrame]:
        yield from map(_frame, self.batches())

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self._read())

    def to_pandas(self) -> pd.DataFrame:
        return _frame(self.to_arrow())

    def _read(self) -> Batches:
        reading = self._finder.open(self._found)
        if self._found.selection.binary is None:  # a batch that has been handed on cannot be taken back
            reading.detect_special_values()
        return reading.batches(Typed())


class Reader:
    """The options are `batch_size`, `parallel`, `time_zone` and `hosts`. Errors are `RedolineError`s.

    It also takes `password_file`, `tls`, `ssh` and `driver`, as the config's `target` does.
    """

    def __init__(
        self, url: str, *, user: str = "default", password: str = "", database: str = "default", **options: object
    ) -> None:
        login = {key: options.pop(key) for key in ClickHouseLogin.model_fields if key in options}
        target = checked(TargetConfig, {"url": url, "user": user, "password": password, "database": database, **login})
        self._finder = Finder(target, checked(ReadOptions, options))

    @classmethod
    def from_config(cls, path: Path | str = "redoline.yaml", **options: object) -> Self:
        config = read_config(Path(path))
        reader = cls(config.target.url[0])
        read_options = checked(ReadOptions, options)
        reader._finder = replace(reader._finder, target=config.target, options=read_options, config=config)
        return reader

    def table(
        self,
        name: str,
        *,
        filter: str | None = None,
        partitions: Sequence[str] = (),
        binary: Sequence[str] | None = None,
    ) -> Rows:
        """The name is Oracle's, a target's, or that of any ClickHouse table or view."""
        rows, *others = self.each([{"table": name, "filter": filter, "partitions": partitions, "binary": binary}])
        if others:
            raise ConfigError(f"{name} stands for several tables.", remedy="Read them with `each`.")
        return rows

    def query(self, sql: str, *, filter: str | None = None, binary: Sequence[str] | None = None) -> Rows:
        return self.each([{"query": sql, "filter": filter, "binary": binary}])[0]

    def each(self, selections: Iterable[str | Mapping[str, object]]) -> list[Rows]:
        """Take names, patterns like APP.%, and mappings like the entries of an export's `tables`."""
        given = [selections] if isinstance(selections, str) else selections
        wanted = [checked(Selection, {"table": it} if isinstance(it, str) else it) for it in given]
        return [Rows(self._finder, it) for it in self._finder.find(wanted)]


def _frame(rows: pa.RecordBatch | pa.Table) -> pd.DataFrame:
    # NumPy's types would turn integers with a NULL among them into floats.
    return rows.to_pandas(types_mapper=pd.ArrowDtype)
