"""Reads just enough of a statement to know which tables it touches, and makes its DDL fit a plain engine."""

import re
import uuid
from collections.abc import Callable

from redoline_sandbox.clickhouse import ClickHouseFault
from redoline_sandbox.cluster.host import Table
from redoline_sandbox.cluster.system import DEFAULT_PATH, REPLICATED_UUID, System

BAD_ARGUMENTS = 36
SUPPORT_IS_DISABLED = 344

_NAME = r"(?:`[^`]*`|\w+)"
_TABLE = rf"(?!system\.)({_NAME})\.({_NAME})"
ON_CLUSTER = re.compile(rf" ON CLUSTER ({_NAME})")
_CREATE_TABLE = re.compile(rf"CREATE (?:OR REPLACE )?TABLE (?:IF NOT EXISTS )?{_TABLE}")
_REPLICATED = re.compile(r"ENGINE = Replicated(\w+)\((?:'([^']*)', '[^']*'(?:, )?)?")
_DISTRIBUTED = re.compile(r"ENGINE = Distributed\('[^']*', ('[^']*'), '([^']*)', .*?\)(?= COMMENT |$)")
_CHANGES_ROWS = re.compile(
    rf"(?:INSERT INTO|DELETE FROM|TRUNCATE TABLE|ALTER TABLE(?= {_NAME}\.{_NAME} (?:DELETE|ATTACH|APPLY|MATERIALIZE)))"
    rf" {_TABLE}"
)


def is_ddl(sql: str) -> bool:
    return sql.startswith(("CREATE", "DROP", "EXCHANGE", "RENAME", "ALTER")) and not written(sql)


def is_mutation(sql: str) -> bool:
    return bool(re.match(rf"DELETE|ALTER TABLE {_TABLE} DELETE", sql))


def copies_an_engine(sql: str) -> bool:
    return bool(re.match(rf"{_CREATE_TABLE.pattern} AS {_TABLE}", sql)) and " ENGINE = " not in sql


def written(sql: str) -> Table | None:
    found = _CHANGES_ROWS.match(sql)
    return _table(*found.groups()) if found else None


def named(sql: str) -> list[Table]:
    return [_table(*it) for it in re.findall(_TABLE, sql)]


def read(sql: str) -> set[Table]:
    """Return the tables whose rows or parts the statement reads."""
    of_parts = re.findall(r"FROM system\.(?:parts|mutations) WHERE database = '([^']*)' AND table = '([^']*)'", sql)
    return {_table(*it) for it in [*re.findall(rf"(?<!DELETE )(?:FROM|JOIN) {_TABLE}", sql), *of_parts]}


def for_a_plain_engine(sql: str, system: System, is_replicated: Callable[[Table], bool]) -> str:
    """A Distributed table becomes a view of its own shard, as there is no native port to reach the others by."""
    if not (created := _CREATE_TABLE.match(sql)):
        return sql
    head, tail, table_id = created[0], sql[created.end() :], str(uuid.uuid4())
    if system.kind != "cluster" and re.search(r" CLONE AS |(?<! EMPTY) AS SELECT ", tail):
        raise ClickHouseFault(SUPPORT_IS_DISABLED, "Such a CREATE is not supported with Replicated databases.")
    if found := _DISTRIBUTED.search(tail):
        return head + tail.replace(found[0], f"ENGINE = Merge({found[1]}, '^\\\\Q{found[2]}\\\\E$')")
    engine, like = _REPLICATED.search(tail), re.match(rf" AS {_TABLE}", tail)
    if engine or system.kind == "cloud" or (like and is_replicated(_table(*like.groups()))):
        table_id = REPLICATED_UUID + table_id[len(REPLICATED_UUID) :]
        # Unlike plain tables, replicated tables drop an insert that equals an earlier one.
        tail = tail.replace("SETTINGS ", "SETTINGS non_replicated_deduplication_window = 1000, ", 1)
    if engine:
        if engine[2] not in (None, DEFAULT_PATH):
            if system.kind != "cluster":
                raise ClickHouseFault(BAD_ARGUMENTS, "It's not allowed to specify explicit zookeeper_path.")
            system.paths[table_id] = engine[2]
        tail = tail.replace(engine[0], f"ENGINE = {engine[1]}(").replace("MergeTree()", "MergeTree", 1)
    return f"{head} UUID '{table_id}'{tail}"


def _table(database: str, name: str) -> Table:
    database, name = (re.sub(r"\\x(..)", lambda it: chr(int(it[1], 16)), it.strip("`")) for it in (database, name))
    return database, name
