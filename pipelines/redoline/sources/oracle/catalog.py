"""Reads tables and their layouts from Oracle's data dictionary."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from redoline.core.errors import OracleError, TableError
from redoline.core.names import TableName
from redoline.core.owner import SourceDatabase
from redoline.core.table import Column, Kind
from redoline.core.target import Comments
from redoline.sources.oracle.rights import Rights
from redoline.sources.oracle.session import Session
from redoline.sources.oracle.types import Storage, column_of, opaque

# The recycle bin, materialized view logs, text indexes, queues and the like.
ORACLES_OWN = re.compile(r"BIN\$|MLOG\$_|RUPD\$_|DR\$|AQ\$_|MDRT_\w+\$|CMP\d\$|SYS_(?:IOT|EXPORT|IMPORT|JOURNAL|FBA)_")
_UNMINED = {"BFILE": "a BFILE", "TABLE": "a nested table"}
PERIOD = "a valid-time period"
_UNSEEN = "unseen"
_UNUSED = re.compile(r"SYS_C\d+_[\d:]+\$")
_NAME_OR_TEXT = re.compile(r"""'[^']*'|"([^"]+)"|([\w$#]+)""")
_THIS_TABLE = "owner = :owner AND table_name = :name"
_USER_COLUMNS = f"FROM all_tab_cols WHERE {_THIS_TABLE} AND user_generated = 'YES'"


@dataclass(frozen=True)
class Listed:
    """A table or view in the catalog's list."""

    name: TableName
    # True for temporary tables and Oracle's own, which patterns do not match.
    is_internal: bool
    object_id: int | None = None


@dataclass(frozen=True)
class Extent:
    """A table's object ids and last DDL time, which are compared to notice DDL."""

    object_id: int
    last_ddl: str
    # The data object numbers of the table or its partitions, and the partitions' object numbers.
    segments: tuple[int, ...]
    partition_ids: tuple[int, ...]


@dataclass(frozen=True)
class Description:
    """All that preflight and a load need to know about one table."""

    name: TableName
    object_id: int
    extent: Extent
    columns: tuple[Column, ...]
    stored_count: int = 0
    unused_positions: tuple[int, ...] = ()
    has_default_guard: bool = False
    # The enabled and validated unique constraints, by name. The primary key is also listed under an empty name.
    constraints: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # The columns for which LogMiner is documented to ignore the whole table, and what each is.
    unmined: dict[str, str] = field(default_factory=dict)
    # The types of the columns that hold objects and collections.
    user_types: dict[str, TableName] = field(default_factory=dict)
    identity_columns: tuple[str, ...] = ()
    primary_key: tuple[str, ...] | None = None
    # The columns of each constraint and index that Oracle keeps unique, the primary key first. They may allow NULL.
    unique: tuple[tuple[str, ...], ...] = ()
    is_temporary: bool = False
    is_index_organized: bool = False
    # The tablespaces of the table's or its partitions' NOLOGGING segments.
    nologging_tablespaces: tuple[str, ...] = ()
    logs_all_columns: bool = False
    logs_primary_key: bool = False
    # From the optimizer's statistics, if it has any.
    average_row_bytes: int | None = None
    rows: int | None = None
    query: str | None = None
    comments: Comments = field(default_factory=Comments)


def source_database_of(session: Session) -> SourceDatabase:
    """Identify the database. This needs no grant, but without one on V$DATABASE the DBID is unknown."""
    rows = Rights(session).readable_rows("SELECT dbid FROM v$database")
    return SourceDatabase(dbid=rows[0][0] if rows else None, container=container_of(session))


def container_of(session: Session) -> str:
    """Return the PDB's name, or else the database's."""
    return str(session.value("SELECT SYS_CONTEXT('USERENV', 'CON_NAME') FROM dual"))


def list_owners(session: Session) -> list[str]:
    return [owner for (owner,) in session.rows("SELECT username FROM all_users")]


def list_tables(session: Session, owner: str, view: str = "all_tables") -> list[Listed]:
    """List a schema's tables. With DBA_TABLES as `view`, a table that the user cannot see has no object id."""
    tables = session.rows(
        f"SELECT t.table_name, o.object_id, t.temporary, t.nested, t.secondary, u.oracle_maintained FROM {view} t "
        "LEFT JOIN all_objects o ON o.owner = t.owner AND o.object_name = t.table_name AND o.object_type = 'TABLE' "
        "JOIN all_users u ON u.username = t.owner WHERE t.owner = :owner",
        owner=owner,
    )
    return [
        Listed(TableName(owner, name), bool({"Y", "YES"} & set(flags) or ORACLES_OWN.match(name)), object_id)
        for name, object_id, *flags in tables
    ]


def list_views(session: Session, owner: str) -> list[Listed]:
    views = session.rows(
        "SELECT v.view_name, u.oracle_maintained FROM all_views v JOIN all_users u ON u.username = v.owner "
        "WHERE v.owner = :owner",
        owner=owner,
    )
    return [Listed(TableName(owner, name), flag == "Y" or bool(ORACLES_OWN.match(name))) for name, flag in views]


def character_lengths(session: Session, table: TableName) -> dict[str, int]:
    """Return the lengths of the columns that are declared in characters."""
    sql = f"SELECT column_name, char_length FROM all_tab_cols WHERE {_THIS_TABLE} AND char_used = 'C'"
    return dict(session.rows(sql, owner=table.owner, name=table.name))


def describe(session: Session, table: TableName) -> Description:
    binds = {"owner": table.owner, "name": table.name}
    found = session.rows(
        "SELECT o.object_id, t.temporary, t.iot_type, t.avg_row_len, t.num_rows FROM all_tables t "
        "JOIN all_objects o ON o.owner = t.owner AND o.object_name = t.table_name AND o.object_type = 'TABLE' "
        "WHERE t.owner = :owner AND t.table_name = :name",
        **binds,
    )
    if not found:
        raise missing_table(session, table)
    object_id, temporary, iot_type, row_bytes, rows = found[0]
    its_parts = "table_owner = :owner AND table_name = :name"
    nologging = session.rows(
        f"SELECT DISTINCT tablespace_name FROM (SELECT tablespace_name, logging FROM all_tables WHERE {_THIS_TABLE} "
        f"UNION ALL SELECT tablespace_name, logging FROM all_tab_partitions WHERE {its_parts} "
        f"UNION ALL SELECT tablespace_name, logging FROM all_tab_subpartitions WHERE {its_parts}) "
        "WHERE logging = 'NO' ORDER BY tablespace_name",
        **binds,
    )
    log_groups = session.rows(f"SELECT log_group_type FROM all_log_groups WHERE {_THIS_TABLE}", **binds)

    hidden = session.rows(
        f"SELECT column_name, data_type, segment_column_id FROM all_tab_cols WHERE {_THIS_TABLE} "
        "AND user_generated = 'NO' AND segment_column_id IS NOT NULL ORDER BY segment_column_id",
        **binds,
    )
    # Oracle adds this hidden column with the first nullable column whose default it keeps only in the dictionary.
    has_default_guard = any(kind == "RAW" and name.startswith("SYS_NC") for name, kind, _ in hidden)

    storage = storage_of(session)
    columns, identity_columns, unmined, user_types = [], [], {}, {}
    declared = session.rows(
        "SELECT column_name, data_type, data_type_owner, data_length, data_precision, data_scale, nullable, "
        f"virtual_column, identity_column, default_length, segment_column_id {_USER_COLUMNS} "
        "ORDER BY column_id, internal_column_id",
        **binds,
    )
    for name, data_type, type_owner, *size, nullable, virtual, identity, default, position in declared:
        length, precision, scale = size
        column = column_of(name, data_type, length, precision, scale, nullable=nullable == "Y", storage=storage)
        if column.kind is Kind.UNSUPPORTED:
            family = _family_of(session, type_owner, data_type) if type_owner else data_type
            column = opaque(column, family)
            if family in _UNMINED:
                unmined[name] = _UNMINED[family]
            elif family in ("VARRAY", "OBJECT", _UNSEEN):
                user_types[name] = TableName(type_owner, data_type)
        columns.append(
            column.but(
                has_unstored_default=bool(has_default_guard and default and column.nullable and virtual == "NO"),
                stored_position=position,
                # Oracle lists an XMLTYPE as virtual, though it is stored.
                is_virtual=virtual == "YES" and data_type != "XMLTYPE",
            )
        )
        if identity == "YES":
            identity_columns.append(name)

    constraints = _unique_constraints(session, table)
    unique = constraints.values()
    return Description(
        name=table,
        object_id=object_id,
        extent=extents_of(session, table.owner, table.name)[table],
        stored_count=max([0, *(position for _, _, position in hidden), *(it.stored_position or 0 for it in columns)]),
        unused_positions=tuple(position for name, _, position in hidden if _UNUSED.fullmatch(name)),
        has_default_guard=has_default_guard,
        constraints=constraints,
        columns=with_inputs(session, table, columns),
        unmined=unmined | dict.fromkeys(periods_of(session, table.owner, table.name).get(table, ()), PERIOD),
        user_types=user_types,
        identity_columns=tuple(identity_columns),
        primary_key=constraints.get(""),
        unique=tuple(dict.fromkeys([*unique, *sorted(_unique_indexes(session, table).values(), key=len)])),
        is_temporary=temporary == "Y",
        is_index_organized=iot_type is not None,
        nologging_tablespaces=tuple(name or "" for (name,) in nologging),
        logs_all_columns=("ALL COLUMN LOGGING",) in log_groups,
        logs_primary_key=("PRIMARY KEY LOGGING",) in log_groups,
        average_row_bytes=row_bytes,
        rows=rows,
        comments=comments_of(session, table),
    )


def comments_of(session: Session, table: TableName) -> Comments:
    """Return the comments on a table or a view."""
    its_comments = f"WHERE {_THIS_TABLE} AND comments IS NOT NULL"
    found = dict(
        session.rows(
            f"SELECT column_name, comments FROM all_col_comments {its_comments} "
            f"UNION ALL SELECT NULL, comments FROM all_tab_comments {its_comments}",
            owner=table.owner,
            name=table.name,
        )
    )
    return Comments(table=found.pop(None, None), columns=found)


def with_inputs(session: Session, table: TableName, columns: Sequence[Column]) -> tuple[Column, ...]:
    """Note what each virtual column is computed from."""
    inputs = _virtual_inputs(session, table) if any(it.is_virtual for it in columns) else {}
    return tuple(it.but(computed_from=inputs.get(it.name)) if it.is_virtual else it for it in columns)


def _virtual_inputs(session: Session, table: TableName) -> dict[str, tuple[str, ...]]:
    sql = f"SELECT column_name, virtual_column, data_default {_USER_COLUMNS} ORDER BY column_name"
    rows = session.rows(sql, owner=table.owner, name=table.name)
    words = {
        name: {quoted or bare.upper() for quoted, bare in _NAME_OR_TEXT.findall(expression or "")}
        for name, virtual, expression in rows
        if virtual == "YES"
    }
    # If the catalog does not show the expression, assume that it uses every column.
    return {name: tuple(it for it, *_ in rows if it in named or not named) for name, named in words.items()}


def extents_of(session: Session, owner: str, table: str | None = None) -> dict[TableName, Extent]:
    """Return the extent of this table, or of each of the owner's tables."""
    binds = {"owner": owner, "name": table} if table else {"owner": owner}
    rows = session.rows(
        "SELECT object_name, object_id, data_object_id, TO_CHAR(last_ddl_time) FROM all_objects WHERE owner = :owner "
        f"AND object_type LIKE 'TABLE%'{' AND object_name = :name' if table else ''} ORDER BY object_name, object_type",
        **binds,
    )
    extents = {}
    for name, group in groupby(rows, lambda row: row[0]):
        whole, *partitions = group
        segments = sorted(row[2] for row in (whole, *partitions) if row[2] is not None)
        partition_ids = sorted(row[1] for row in partitions)
        extents[TableName(owner, name)] = Extent(whole[1], whole[3], tuple(segments), tuple(partition_ids))
    return extents


def object_ids(session: Session) -> set[int]:
    """Return the numbers of all the tables and partitions that the user can see."""
    return {number for (number,) in session.rows("SELECT object_id FROM all_objects WHERE object_type LIKE 'TABLE%'")}


def name_of(session: Session, owner: str, object_id: int) -> TableName | None:
    """Return a table's name today, unless it is dropped."""
    sql = "SELECT object_name FROM all_objects WHERE owner = :owner AND object_id = :id AND object_type = 'TABLE'"
    found = session.rows(sql, owner=owner, id=object_id)
    return TableName(owner, found[0][0]) if found and not found[0][0].startswith("BIN$") else None


def positions_of(session: Session, table: TableName) -> dict[str, int | None]:
    """Return where each column is stored."""
    sql = f"SELECT column_name, segment_column_id {_USER_COLUMNS}"
    return dict(session.rows(sql, owner=table.owner, name=table.name))


def missing_table(session: Session, table: object) -> TableError:
    return TableError(
        f"Oracle has no table {table} that {session.config.user} can see.",
        remedy="Correct `tables`, add the table to `exclude`, or run: "
        f"GRANT SELECT, FLASHBACK ON {table} TO {session.config.user};",
    )


def storage_of(session: Session) -> Storage:
    settings = session.rows(
        "SELECT value, DBTIMEZONE FROM nls_database_parameters "
        "WHERE parameter IN ('NLS_CHARACTERSET', 'NLS_NCHAR_CHARACTERSET') ORDER BY parameter"
    )
    (character_set, zone), (national_character_set, _) = settings
    return Storage(character_set, national_character_set, "+00:00" if zone in ("UTC", "GMT") else zone)


def periods_of(session: Session, owner: str, table: str | None = None) -> dict[TableName, list[str]]:
    """Return this table's periods, or those of each of the owner's tables that has any.

    No view lists periods. Each is a hidden virtual column that has the period's name, and a number for its value.
    """
    binds = {"owner": owner, "name": table} if table else {"owner": owner}
    rows = session.rows(
        "SELECT table_name, column_name, user_generated, data_default FROM all_tab_cols "
        f"WHERE {_THIS_TABLE if table else 'owner = :owner'} "
        "AND hidden_column = 'YES' AND virtual_column = 'YES' AND data_type = 'NUMBER'",
        **binds,
    )
    periods: dict[TableName, list[str]] = {}
    for name, column, by_user, expression in rows:
        if not column.startswith("SYS_") and (by_user == "NO" or (expression or "").strip().isdigit()):
            periods.setdefault(TableName(owner, name), []).append(column)
    return periods


def _family_of(session: Session, owner: str, name: str) -> str:
    """Return a user-defined type's family. ALL_TYPES lists only types that the user may execute, so try DBA_TYPES."""
    for views in ("all", "dba"):
        try:
            found = session.rows(
                f"SELECT t.typecode, c.coll_type FROM {views}_types t LEFT JOIN {views}_coll_types c "
                "ON c.owner = t.owner AND c.type_name = t.type_name WHERE t.owner = :owner AND t.type_name = :name",
                owner=owner,
                name=name,
            )
        except OracleError as error:
            if error.code != "ORA-00942":
                raise
            return "" if owner == "PUBLIC" else _UNSEEN
        if found:
            return str(found[0][1] or found[0][0]).replace("VARYING ARRAY", "VARRAY")
    return ""


def _unique_constraints(session: Session, table: TableName) -> dict[str, tuple[str, ...]]:
    rows = session.rows(
        "SELECT k.constraint_name, c.column_name, k.constraint_type FROM all_constraints k "
        "JOIN all_cons_columns c ON c.owner = k.owner AND c.constraint_name = k.constraint_name "
        "WHERE k.owner = :owner AND k.table_name = :name AND k.constraint_type IN ('P', 'U') "
        "AND k.status = 'ENABLED' AND k.validated = 'VALIDATED' "
        "ORDER BY k.constraint_type, k.constraint_name, c.position",
        owner=table.owner,
        name=table.name,
    )
    return _columns_by_name([*(("", column) for _, column, kind in rows if kind == "P"), *rows])


def key_index_ids(session: Session, table: TableName, key: tuple[str, ...]) -> tuple[int, ...]:
    """Return the object ids of the indexes that keep the key unique. Rebuilding an index does not change its id."""
    names = [name for name, columns in _unique_indexes(session, table).items() if set(key).issuperset(columns)]
    # ALL_OBJECTS lists the indexes of every table that the user may read.
    sql = "SELECT object_id FROM all_objects WHERE owner = :owner AND object_name = :name AND object_type = 'INDEX'"
    return tuple(
        number
        for owner, name in (it.split('"') for it in names)
        for (number,) in session.rows(sql, owner=owner, name=name)
    )


def _unique_indexes(session: Session, table: TableName) -> dict[str, tuple[str, ...]]:
    # A partitioned index has the status N/A.
    rows = session.rows(
        "SELECT i.owner || '\"' || i.index_name, c.column_name FROM all_indexes i JOIN all_ind_columns c "
        "ON c.index_owner = i.owner AND c.index_name = i.index_name WHERE i.table_owner = :owner "
        "AND i.table_name = :name AND i.uniqueness = 'UNIQUE' AND i.index_type IN ('NORMAL', 'NORMAL/REV') "
        "AND i.status IN ('VALID', 'N/A') ORDER BY i.owner, i.index_name, c.column_position",
        owner=table.owner,
        name=table.name,
    )
    return _columns_by_name(rows)


def _columns_by_name(rows: list[tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    return {name: tuple(row[1] for row in its) for name, its in groupby(rows, lambda row: row[0])}
