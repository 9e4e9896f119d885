"""The models of redoline.yaml. `core.config.file` reads the file into them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from redoline.core.config.base import AnyCase, Cron, Entry, ListOf, Names, Section, Size, Text, Week
from redoline.core.config.export import Exports
from redoline.core.config.health import HealthConfig
from redoline.core.config.source import SourceConfig
from redoline.core.config.target import TargetConfig
from redoline.core.names import NamePattern
from redoline.core.route import Mode, OnDdl, OnUnfit
from redoline.core.table import Mask


def _pattern(value: object) -> NamePattern:
    if not isinstance(value, str):
        raise ValueError("must be a name like SALES.ORDERS or SALES.%")
    # In `exclude`, a comma-separated list or a glob would silently match nothing.
    if re.search(r"[*,;]", re.sub(r'"[^"]*"', "", value)):
        raise ValueError("give one name in each entry, with % for any text; a name that holds * , or ; needs quotes")
    return NamePattern.parse(value)


def _one_user(text: str) -> str:
    if not re.fullmatch(r'"[^"]+"|[\w$#]+', text):
        raise ValueError("must be a list of users, like [ETL, BATCH]; an odd name needs double quotes")
    return text


def _moment(text: object) -> datetime:
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(str(text).upper().replace(" UTC", "Z"))).tzinfo:
            return moment
    raise ValueError("must be a time with its zone, year first, like 2027-01-31 09:00:00+01:00")


def _one_query(text: str) -> str:
    if not re.match(r"(?is)(\s|\(|--[^\n]*\n|/\*.*?\*/)*+(select|with)\b", text):
        raise ValueError("must be one SELECT")
    return text.rstrip().removesuffix("\n/").rstrip("; \n")


def without_login(text: str) -> str:
    if "://" in text and re.search(r"@|(?i:secret|token|key)[\w-]*=", text):
        raise ValueError("must not hold a login; the object store's own environment variables give that")
    return text


Pattern = Annotated[NamePattern, PlainValidator(_pattern, json_schema_input_type=str)]
Clause = Annotated[str, Field(min_length=1, max_length=5000)]
# Raises ValueError for an unknown engine or an option that it lacks. It is passed in, as `core` cannot import engines.
EntryCheck = Callable[["TableEntry"], None]


class ColumnEntry(Section):
    """The settings of one column."""

    name: Text | None = Field(default=None, description="Its name in ClickHouse.")
    type: Text | None = Field(default=None, description="Its ClickHouse type, in place of the [usual one](tables.md).")
    mask: Annotated[Literal[Mask, "none"], AnyCase] | None = Field(
        default=None, description="[Hides its values](columns.md#hiding-columns). `none` lifts what a pattern hides."
    )
    on_unfit: Annotated[OnUnfit, AnyCase] | None = Field(
        default=None, description="In place of the table's `on_unfit`."
    )


class TableEntry(Entry):
    """The settings of one table, or of all the tables that match a pattern."""

    source: Pattern = Field(description="The Oracle table's name, or a pattern.")
    target: Text | None = Field(
        default=None,
        description="`name` or `database.name`, with `{schema}` and `{table}` filled in. By default `{table}`.",
    )
    if_absent: Annotated[Literal["create", "skip"], AnyCase] = Field(
        default="create",
        description="`skip` copies the table only once [you have made its target](engines.md#a-table-of-your-own).",
    )
    engine: Annotated[Text, AnyCase] = Field(
        default="replacing", description="[How ClickHouse keeps it](engines.md): as a copy, a history or a rollup."
    )
    mode: Annotated[Mode, AnyCase] = Field(
        default="cdc", description="CDC from the redo, or [poll, or copy once](routes.md#polling)."
    )
    query: Annotated[str, Field(max_length=100_000), AfterValidator(_one_query)] | None = Field(
        default=None, description="One SELECT to copy in place of a table, for `poll` and `snapshot`."
    )
    cursor: Text | None = Field(default=None, description="For `poll`: a column that rises with every change.")
    poll_minutes: float = Field(default=5, gt=0, description="For `poll`: the time between polls.")
    compare: bool = Field(
        default=True,
        description="For `poll` with a `cursor`: `false` reads only past the cursor, and so misses deletes.",
    )
    priority: int = Field(default=0, ge=-1000, le=1000, description="Tables with a higher priority are loaded first.")
    key: Names = Field(
        default=(), description="The [columns that identify a row](columns.md#keys). By default Oracle's key."
    )
    order_by: Names = Field(default=(), description="ClickHouse's sorting key. Key columns that it lacks are appended.")
    partition_by: Text | None = Field(
        default=None, description="One ClickHouse expression of columns, functions and arithmetic."
    )
    primary_key: Names = Field(
        default=(), description="The columns of ClickHouse's index. `order_by` must begin with them."
    )
    ttl: Names = Field(default=(), description="[Rules](engines.md#layout) such as `order_date + INTERVAL 7 YEAR`.")
    settings: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")], str] = Field(
        default_factory=dict, description="MergeTree settings: `{index_granularity: 4096}`."
    )
    codecs: dict[Text, Text] = Field(default_factory=dict, description='By column: `{order_date: "Delta, ZSTD(3)"}`.')
    computed: dict[Text, Clause] = Field(
        default_factory=dict,
        description="[Further columns](engines.md#computed-columns) of `_current`: `{net: total - tax}`.",
    )
    indexes: dict[Text, Clause] = Field(
        default_factory=dict,
        description="[Skip indexes](engines.md#indexes-and-projections): `{by_customer: customer_id TYPE minmax}`.",
    )
    projections: dict[Text, Clause] = Field(
        default_factory=dict,
        description="[Projections](engines.md#indexes-and-projections): `{by_day: SELECT * ORDER BY order_date}`.",
    )
    include_columns: Names = Field(default=(), description="Copy only these columns.")
    exclude_columns: Names = Field(default=(), description="Leave out these columns.")
    columns: dict[Text, ColumnEntry] = Field(
        default_factory=dict, description="[Settings for single columns](columns.md), by name."
    )
    filter: Annotated[str, Field(min_length=1, max_length=20_000)] | None = Field(
        default=None, description="[A condition](columns.md#filters) on the rows to copy, in Oracle's SQL."
    )
    on_unfit: Annotated[OnUnfit, AnyCase] = Field(
        default="pause", description="What to do with [a value that does not fit](columns.md#values-that-do-not-fit)."
    )
    on_ddl: Annotated[OnDdl, AnyCase] | None = Field(default=None, description="In place of the config's `on_ddl`.")
    change_feed: bool = Field(
        default=False, description="Adds the view `<target>_changes`, [for incremental models](change-feed.md)."
    )
    exceptions_days: int = Field(default=7, ge=1, le=36_500, description="How long rows that were set aside are kept.")
    deletes: Annotated[Text, AnyCase] | None = Field(
        default=None,
        description="For `replacing`: `tombstone`, the default, or `soft`. For `merge`: `lightweight`, the "
        "default, or `mutation`.",
    )
    before_images: bool = Field(default=False, description="For `append`: keep each column's value before the change.")
    audit: bool = Field(default=False, description="For `append`: keep the session, client and redo address.")
    group_by: Names = Field(default=(), description="For `summing` and `aggregating`: the columns to group by.")
    sum: Names = Field(default=(), description="For `summing` and `aggregating`: the columns to add up.")
    count: Names = Field(default=(), description='For `aggregating`: the columns to count, or `"*"`.')
    min: Names = Field(default=(), description="For `aggregating`: the columns to keep the least value of.")
    max: Names = Field(default=(), description="For `aggregating`: the columns to keep the greatest value of.")

    @model_validator(mode="after")
    def _is_supported(self, info: ValidationInfo) -> "TableEntry":
        if self.mode != "poll" and (given := self.model_fields_set & {"cursor", "poll_minutes", "compare"}):
            raise ValueError(f"`{min(given)}` needs `mode: poll`")
        if not self.compare and not self.cursor:
            raise ValueError("`compare: false` needs a `cursor`")
        if self.query and (self.mode == "cdc" or self.source.is_wild):
            raise ValueError("`query` needs `mode: poll` or `mode: snapshot`, and a `source` without % as its name")
        if info.context and (check := info.context["check"]):
            check(self)
        return self


class LoadConfig(Section):
    """How the initial load (the snapshot) reads Oracle."""

    piece_size: Size = Field(
        default=ByteSize(256 * 2**20),
        ge=1,
        description="About how much one query reads. Oracle's undo must last that long.",
    )


class CaptureConfig(Section):
    """How change data capture reads the redo."""

    poll_seconds: float = Field(default=1, gt=0, le=3600, description="Time from one window to the next.")
    window_size: Size = Field(
        default=ByteSize(512 * 2**20), ge=1, description="Redo read in one window while catching up; at least one log."
    )
    spill_after: Size = Field(
        default=ByteSize(256 * 2**20), ge=0, description="The most memory for a window's rows; the rest go to disk."
    )
    spill_directory: Path | None = Field(
        default=None,
        description="The folder for those rows; by default the system's temporary one. A crash leaves no file there.",
    )
    archived_only: bool = Field(
        default=False, description="Read a log only once it is archived. Lag is then the time between log switches."
    )
    skip_users: ListOf[Annotated[str, AfterValidator(_one_user)]] = Field(
        default=(), description="Leave out these users' transactions."
    )
    marker_table: Pattern | None = Field(
        default=None, description="Leave out transactions that change this table, which is not copied."
    )

    @field_validator("marker_table")
    @classmethod
    def _is_one_table(cls, pattern: NamePattern) -> NamePattern:
        if pattern.is_wild:
            raise ValueError("must name one table, without %")
        return pattern


class UploadConfig(Section):
    """When buffered changes are sent to ClickHouse."""

    events: int = Field(default=100_000, ge=1, description="How many changes may be buffered for one table.")
    size: Size = Field(default=ByteSize(12 * 2**20), ge=1, le=2**30, description="Their total size.")
    interval_seconds: float = Field(
        default=1, ge=0, le=3600, description="Their age. A command that is itself the writer flushes sooner."
    )
    inserts_per_second: int = Field(
        default=50, ge=1, le=100_000, description="Most inserts by one process, over all tables."
    )
    threads: int = Field(
        default=4,
        ge=1,
        le=64,
        description="Tables written at once. Up to eight writes that have taken over a second do not count.",
    )


class StartConfig(Section):
    """The point from which a new table's changes are captured."""

    scn: int | None = Field(default=None, ge=1, lt=10**18, description="Begin at this SCN.")
    time: Annotated[datetime, BeforeValidator(_moment, json_schema_input_type=str)] | None = Field(
        default=None, description="Begin at this time, given with its zone. It may take in up to three seconds more."
    )
    load: bool = Field(default=True, description="`false` copies changes only.")

    @model_validator(mode="after")
    def _is_one_point(self) -> "StartConfig":
        if self.scn and self.time:
            raise ValueError("give `scn` or `time`, not both")
        return self


class ArchiveConfig(Section):
    """Where the Parquet archive of changes is kept, and for how long."""

    path: Annotated[Text, AfterValidator(without_login)] = Field(
        description="A folder, relative to the config, or an object store's URL."
    )
    keep_days: float = Field(default=7, gt=0, description="How long changes are kept.")
    file_size: Size = Field(default=ByteSize(128 * 2**20), ge=1, description="Small files are merged up to this size.")


class ScheduleConfig(Section):
    """How often changes are applied."""

    every_minutes: float = Field(default=0, ge=0, description="The time between syncs. 0 is continuous.")
    business_hours: Week = Field(default=(), description="Hours such as `Mon-Fri 08:00-18:00 Europe/Berlin`.")
    business_every_minutes: float = Field(default=0, ge=0, description="In place of `every_minutes` in those hours.")

    def minutes_at(self, moment: datetime) -> float:
        return self.business_every_minutes if any(moment in it for it in self.business_hours) else self.every_minutes


class VerifyConfig(Section):
    """When the copies are compared with Oracle."""

    counts: Cron = Field(default="0 2 * * *", description="When rows are counted: a cron schedule in UTC, or `never`.")
    sums: Cron = Field(default="never", description="When numeric columns are added up.")
    checksums: Cron = Field(default="never", description="When every value is compared.")
    minutes: float | None = Field(
        default=None, gt=0, description="The most time for one run. The next run resumes from there."
    )
    slice_seconds: float = Field(default=60, gt=0, description="How long one key range should take to compare.")
    rolling_rows: int = Field(
        default=100_000,
        ge=0,
        description="The rows that one round of the rolling comparison reads in all. 0 turns it off.",
    )
    rolling_minutes: float = Field(default=10, gt=0, description="The least time between two such rounds.")
    repairs_per_hour: int = Field(
        default=4, ge=1, description="Automatic repairs of a table wait once this many began within an hour."
    )


class RetryConfig(Section):
    """How transient errors are retried."""

    attempts: int = Field(default=10, ge=1, description="Give up after this many attempts.")
    first_wait_seconds: float = Field(default=2, ge=0, description="The first wait. It doubles, with jitter.")
    longest_wait_seconds: float = Field(default=32, ge=0, description="The longest wait.")
    total_seconds: float = Field(default=600, ge=0, description="Give up after this long.")


class Config(Section):
    """One pipeline from an Oracle database to ClickHouse."""

    name: Annotated[str, Field(max_length=64)] = Field(
        default="redoline",
        description="Names the checkpoints, the asset group and the jobs. Configs that run at the same time in one "
        "Dagster home need different names.",
    )
    source: SourceConfig = Field(description="The Oracle database.")
    target: TargetConfig = Field(description="ClickHouse.")
    tables: Annotated[ListOf[TableEntry], Field(min_length=1)] = Field(
        description="What to copy. Each entry is a name, a pattern, or a mapping with `source`."
    )
    exclude: ListOf[Pattern] = Field(default=(), description="Names and patterns to leave out.")
    on_ddl: Annotated[OnDdl, AnyCase] = Field(
        default="process", description="What a [schema change](ddl.md#on_ddl) does to the copy."
    )
    on_lost_redo: Annotated[Literal["pause", "repair"], AnyCase] = Field(
        default="pause",
        description="Whether a table whose logs are gone waits, or is [repaired](verify.md#after-lost-logs) unasked.",
    )
    discover_seconds: float = Field(
        default=60, ge=1, le=86_400, description="How often the sensor looks for new tables and columns."
    )
    lease_seconds: float = Field(
        default=60,
        ge=1,
        le=3600,
        description="How long a [writer that makes no progress](deploying.md#a-stalled-writer) keeps its locks.",
    )
    hash_secret: Annotated[SecretStr, Field(min_length=16)] | None = Field(
        default=None, description="The key for [hashed columns](columns.md#hiding-columns), of 16 characters or more."
    )
    start: StartConfig = Field(
        default=StartConfig(),
        description="Where a table's changes begin, the first time that it is copied. By default, now.",
    )
    load: LoadConfig = Field(default=LoadConfig(), description="The initial load (snapshot).")
    capture: CaptureConfig = Field(default=CaptureConfig(), description="Change data capture (CDC) from the redo.")
    upload: UploadConfig = Field(
        default=UploadConfig(),
        description="A table's changes are sent at `events`, `size` or `interval_seconds`, whichever comes first.",
    )
    schedule: ScheduleConfig = Field(
        default=ScheduleConfig(), description="[How often changes are applied](routes.md#schedules)."
    )
    archive: ArchiveConfig | None = Field(
        default=None, description="[The change archive](routes.md#the-archive). By default there is none."
    )
    verify: VerifyConfig = Field(
        default=VerifyConfig(), description="[When each depth of comparison runs](verify.md#depths)."
    )
    health: HealthConfig = Field(
        default=HealthConfig(), description="[Thresholds, metrics, the webhook and pruning](health.md)."
    )
    retry: RetryConfig = Field(
        default=RetryConfig(), description="Retries of transient errors. Passwords are read afresh for each."
    )
    exports: Exports = Field(default=(), description="[Exports to files](export.md), each a Dagster asset.")

    @field_validator("name")
    @classmethod
    def _suits_dagster(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9_]+", name):
            raise ValueError("may hold only letters, digits and _, as it names a Dagster asset group")
        return name
