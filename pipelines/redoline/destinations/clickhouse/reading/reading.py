"""Reads a table or a query, in parallel where it can."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from dataclasses import replace

import pyarrow as pa

from redoline.core.config.export import ReadOptions
from redoline.core.errors import ClickHouseError, ConfigError, RedolineError, TransientError
from redoline.destinations.clickhouse.reading.columns import Column
from redoline.destinations.clickhouse.reading.host import Host
from redoline.destinations.clickhouse.reading.shapes import Shape
from redoline.destinations.clickhouse.reading.sources import Source
from redoline.destinations.clickhouse.reading.splits import Split, split
from redoline.destinations.clickhouse.reading.streams import Batches, NotOneState, merged

_TRIES_TO_SPLIT = 2
_BYTES_PER_BATCH = 8 * 2**20
_OVERFLOW = 407
_STRINGS = r"String|FixedString|Enum|JSON|Dynamic|Variant"
_FINE_TIMES = r"DateTime64\([78]"
# A year that nanoseconds do not reach, or reach only in part.
_FAR_YEAR = r"\\b(0\\d{3}|1[0-5]\\d\\d|16[0-6]\\d|167[0-7]|226[2-9]|22[7-9]\\d|2[3-9]\\d\\d|[3-9]\\d{3})-\\d\\d-\\d\\d "


class UnexpectedValueError(RedolineError):
    """A value does not fit its column's Arrow type. `Reading.detect_special_values` chooses types that fit."""

    def __init__(self) -> None:
        super().__init__(
            "A string is not UTF-8, or a time is beyond the years that Arrow counts in nanoseconds.",
            remedy="Name the columns that hold bytes in `binary`, or leave `binary` out and read again.",
        )


class Reading:
    """One read of a source, with the types that its columns are exported as."""

    def __init__(
        self, hosts: Sequence[Host], source: Source, options: ReadOptions, binary: Collection[str] = ()
    ) -> None:
        self._hosts, self._host, self._parallel = hosts, hosts[0], options.parallel
        # A whole batch of rows with large values would fill the memory.
        fitting = int(_BYTES_PER_BATCH / (source.table.row_bytes + 1)) + 1 if source.table else options.batch_size
        size = self._host.client.settable({"max_block_size": min(options.batch_size, fitting)})
        self._source = replace(source, settings={**source.settings, **size})
        self.columns = [Column(*row[:2]) for row in self._host.rows(f"DESCRIBE ({source.sql()})", source.settings)]
        for name, times in Counter(it.name for it in self.columns).items():
            if times > 1:
                raise ConfigError(f"The query has two columns named {name}.", remedy="Name them apart with AS.")
        if unknown := set(binary) - {it.name for it in self.columns if it.holds(_STRINGS)}:
            raise ConfigError(f"There is no column of strings named {min(unknown)}.", remedy="Correct `binary`.")
        self.take_as_bytes([*binary, *(it.name for it in self.columns if it.holds("AggregateFunction"))])
        # How the rows were split, once the first batch has come.
        self.how = ""

    def take_as_bytes(self, names: Collection[str]) -> None:
        self.columns = [replace(it, is_binary=True) if it.name in names else it for it in self.columns]

    def limit_to(self, rows: int) -> None:
        self._source = Source(f"SELECT * FROM ({self._source.sql()}) LIMIT {rows}", settings=self._source.settings)

    def detect_special_values(self) -> None:
        """Scan the rows for strings that are not UTF-8 and times beyond Arrow's range, which no type reveals."""
        tests = {}
        for at, column in enumerate(self.columns):
            text = f"toString({column.value('UTC', overrides_zones=True)})"
            if column.holds(_STRINGS) and not column.is_binary:
                tests[at, "is_binary"] = f"NOT isValidUTF8({text})"
            if column.holds(_FINE_TIMES):
                tests[at, "has_far_times"] = f"match({text}, '{_FAR_YEAR}')"
        if tests:
            findings = ", ".join(f"max(ifNull({it}, 0))" for it in tests.values())
            (found,) = self._host.rows(f"SELECT {findings} FROM ({self._source.sql()})", self._source.settings)
            for (at, trait), has_it in zip(tests, found, strict=True):
                self.columns[at] = replace(self.columns[at], **{trait: has_it})

    def batches(self, shape: Shape) -> Batches:
        """Yield an empty batch, and then the rows of one consistent snapshot of the table, or of each shard."""
        batches, first = self._begin(shape)
        with closing(batches):
            yield first
            yield from batches

    def _begin(self, shape: Shape) -> tuple[Batches, pa.RecordBatch]:
        for _ in range(_TRIES_TO_SPLIT):
            try:
                if not (pieces := split(self._hosts, self._source, self._parallel)):
                    break
                with suppress(NotOneState):
                    return self._run(pieces, shape)
            except ClickHouseError as error:
                # Fall back to one query, which needs fewer rights. If the user's SQL is at fault, it fails again.
                if isinstance(error, TransientError):
                    raise
                break
        return self._run(Split("as one query", [(self._host, self._source.sql())]), shape)

    def _run(self, pieces: Split, shape: Shape) -> tuple[Batches, pa.RecordBatch]:
        self.how = pieces.how
        batches = merged([self._stream(host, rows, shape) for host, rows in pieces.queries], pieces.is_sound)
        return batches, next(batches)

    def _stream(self, host: Host, rows: str, shape: Shape) -> Batches:
        values = ", ".join(
            f"{it} AS _redoline_{at}" for at, it in enumerate(shape.values(self.columns, self._host.time_zone))
        )
        try:
            with closing(host.stream(f"SELECT {values} FROM ({rows})", self._source.settings)) as batches:
                for batch in batches:
                    yield _require_utf8(shape.finish(self.columns, batch))
        except ClickHouseError as error:
            if error.code == _OVERFLOW and any(it.holds(_FINE_TIMES) and not it.has_far_times for it in self.columns):
                raise UnexpectedValueError from None
            raise


def _require_utf8(batch: pa.RecordBatch) -> pa.RecordBatch:
    try:
        for values in batch.columns:
            if pa.types.is_string(values.type) or pa.types.is_nested(values.type):
                values.validate(full=True)
    except pa.ArrowInvalid:
        raise UnexpectedValueError from None
    return batch
