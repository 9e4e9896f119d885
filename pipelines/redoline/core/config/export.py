"""The config's `exports` section, whose models also validate the options of `redoline export`."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from redoline.core.config.base import AnyCase, ClickHouseUrl, Cron, Entry, ListOf, Names, Section, Text, TimeZone
from redoline.core.errors import ConfigError

FileFormat = Literal["parquet", "csv"]
FORMAT_BY_SUFFIX: dict[str, FileFormat] = {".parquet": "parquet", ".csv": "csv"}


class Selection(Entry):
    """The rows of one table or query."""

    table: Text | None = Field(
        default=None, description="Oracle's name or a pattern, a target's name, or any ClickHouse table."
    )
    query: Text | None = Field(default=None, description="One SELECT, in place of `table`.")
    name: Text | None = Field(default=None, description="The name of its file in a folder.")
    filter: Text | None = Field(default=None, description="A condition on the rows, in ClickHouse's SQL.")
    partitions: Names = Field(default=(), description="The partitions to read. By default, all.")
    binary: Names | None = Field(
        default=None,
        description="The columns whose strings are bytes. By default [the values decide](export.md#types).",
    )

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("give either a table or a query")
        if self.query and self.partitions:
            raise ValueError("a query takes no list of partitions; choose them in its WHERE")
        return self


class ReadOptions(Section):
    """How rows are read from ClickHouse."""

    batch_size: int = Field(default=65_536, ge=1, le=10_000_000, description="Rows at a time.")
    parallel: int = Field(default=4, ge=1, le=64, description="The most queries at a time.")
    time_zone: TimeZone | None = Field(default=None, description="For `schedule`, and in place of the server's.")
    hosts: ListOf[ClickHouseUrl] = Field(default=(), description="Replicas to read in place of `target.url`.")


class ExportEntry(ReadOptions):
    """One export from ClickHouse to files."""

    model_config = ConfigDict(json_schema_extra={"required": ["name", "to"]})  # `tables` is optional here

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$", max_length=64)] = Field(
        description="Names its asset and its job."
    )
    tables: Annotated[ListOf[Selection], Field(min_length=1)] = Field(
        description="What to export, if it is more than one `table` or `query`."
    )
    to: Path = Field(description="A `.parquet` or `.csv` file, or a folder, relative to the config.")
    format: Annotated[FileFormat, AnyCase] | None = Field(
        default=None, description="By default the path's, or else Parquet."
    )
    escape_formulas: bool | None = Field(
        default=None,
        description="For CSV with text that a spreadsheet would run: true puts `'` before it, and false keeps it. "
        "By default such text stops the export.",
    )
    allow_stale: bool = Field(default=False, description="Succeed even if a copy that is read is paused or far behind.")
    schedule: Cron = Field(default="never", description="A cron schedule, or `never`.")
    # These describe the one selection of an entry that has no `tables`.
    table: Text | None = Field(default=None, description="As in an entry of `tables`.")
    query: Text | None = Field(default=None, description="As in an entry of `tables`.")
    filter: Text | None = Field(default=None, description="As in an entry of `tables`.")
    partitions: Names = Field(default=(), description="As in an entry of `tables`.")
    binary: Names | None = Field(default=None, description="As in an entry of `tables`.")

    @model_validator(mode="before")
    @classmethod
    def _from_one_selection(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        own = {key: value[key] for key in Selection.model_fields if key != "name" and key in value}
        if own and "tables" in value:
            raise ValueError(f"with `tables`, give `{next(iter(own))}` in each of its entries")
        return {"tables": [own], **value}

    @model_validator(mode="after")
    def _has_one_format(self) -> Self:
        if self.format not in (None, self.file_format):
            raise ValueError(f"the format is {self.format}, but the path ends in {self.to.suffix}")
        if self.escape_formulas and self.file_format != "csv":
            raise ValueError("formulas are escaped only in CSV")
        return self

    @property
    def is_one_file(self) -> bool:
        return self.to.suffix.lower() in FORMAT_BY_SUFFIX

    @property
    def file_format(self) -> FileFormat:
        return FORMAT_BY_SUFFIX.get(self.to.suffix.lower()) or self.format or "parquet"


def _named_apart(entries: tuple[ExportEntry, ...]) -> tuple[ExportEntry, ...]:
    for name, times in Counter(it.name for it in entries).items():
        if times > 1:
            raise ValueError(f"two exports are named {name}")
    return entries


Exports = Annotated[tuple[ExportEntry, ...], AfterValidator(_named_apart)]
Options = TypeVar("Options", bound=Section)


def checked(kind: type[Options], given: Mapping[str, object]) -> Options:
    """Validate options from a command or a Python call. A value of None selects the default."""
    try:
        return kind.model_validate({key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        key = "".join(f"`{part}`: " for part in problem["loc"][:1])
        cause = f"Cannot use these options: {key}{problem['msg'].removeprefix('Value error, ')}."
        raise ConfigError(cause, remedy="Correct them; docs/export.md describes each.") from None
