"""The ClickHouse table that copies an Oracle table."""

from pydantic import Field

from redoline.core.owner import SourceDatabase
from redoline.core.route import Route
from redoline.core.table import Column, Frozen, Table


class TtlRule(Frozen):
    """One rule of a table's `ttl`."""

    column: str
    amount: int
    unit: str
    # SQL that moves or recompresses the rows. Without any, they are deleted.
    action: str = ""


class Cutoff(Frozen):
    """Selects the rows that have not expired: those whose column is NULL or later than `time`."""

    column: Column
    time: str


class Comments(Frozen):
    """Oracle's comments on a table, and on its columns by their names."""

    table: str | None = None
    columns: dict[str, str] = Field(default_factory=dict)


class Target(Frozen):
    """A route resolved against the Oracle table's layout. Column names are Oracle's."""

    route: Route
    # The table after the config's exclusions, masks and types. The engines see this one.
    source: Table
    source_database: SourceDatabase | None = None
    # The table as Oracle has it, if that is different.
    unshaped: Table | None = None
    # The source's previous name, if the target was created before a rename.
    former_source: str | None = None
    # False if only the config says that the key is unique.
    is_key_enforced: bool = True
    # A row goes to the exceptions table if its value in one of these columns does not fit.
    sets_aside: tuple[str, ...] = ()
    # The columns that the target needs, or None for all.
    kept: tuple[str, ...] | None = None
    # The sorting key. It always includes the columns that identify a row of the target.
    order_by: tuple[str, ...]
    partition_sql: str | None = None
    # The source key, and the columns that decide where ClickHouse keeps a row and for how long.
    placed_by: tuple[str, ...]
    primary_key: tuple[str, ...] = ()
    ttl: tuple[TtlRule, ...] = ()
    # By ClickHouse's column name.
    codecs: dict[str, str] = Field(default_factory=dict)
    # The SQL of each, by its name.
    computed: dict[str, str] = Field(default_factory=dict)
    indexes: dict[str, str] = Field(default_factory=dict)
    projections: dict[str, str] = Field(default_factory=dict)
    # None unless the target comes straight from Oracle's catalog. Its table then keeps the comments that it has.
    comments: Comments | None = None
    # Whether the table's definition is one that the user made.
    is_premade: bool = False

    def copied_from(self, database: SourceDatabase) -> "Target":
        return self.but(source_database=database)

    @property
    def in_oracle(self) -> Table:
        return self.unshaped or self.source

    @property
    def is_looked_up(self) -> bool:
        """Tell whether every change needs a query of Oracle: for values that redo lacks, or to test the key."""
        needs_query = any(it.is_virtual or it.opaque_type for it in self.stored.columns if it.mask != "blank")
        return needs_query or self.in_oracle.is_loosely_logged or not self.is_key_enforced

    @property
    def identity(self) -> list[Column]:
        """The key's NOT NULL columns, which are enough to find a row."""
        return [it for it in map(self.source.column, self.source.key) if not it.nullable]

    @property
    def stored(self) -> Table:
        """The source, with only the columns that the target needs."""
        if self.kept is None:
            return self.source
        columns = tuple(it for it in self.source.columns if it.name in self.kept)
        return self.source.but(columns=columns)

    @property
    def expiry(self) -> TtlRule | None:
        return next((rule for rule in self.ttl if not rule.action), None)

    def name_of(self, column: str) -> str:
        """Return ClickHouse's name for a column of the source, or for one of the engine's own."""
        return self.stored.column(column).target_name if column in self.stored.column_names else column
