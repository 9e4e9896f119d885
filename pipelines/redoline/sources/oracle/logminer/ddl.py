"""Tells what a DDL statement did to its table. Oracle has accepted it, so this need not judge whether it is valid.

Whatever is not known to be harmless is a `Doubt`.
"""

from collections.abc import Iterator

from redoline.core import ddl
from redoline.core.ddl import Action, Doubt
from redoline.sources.oracle.logminer.ddl_columns import constant, declared_type
from redoline.sources.oracle.logminer.ddl_words import NotUnderstood, Words

_HARMLESS_STATEMENTS = (
    *("GRANT", "REVOKE", "COMMENT", "ANALYZE", "AUDIT", "NOAUDIT", "CREATE", "PURGE", "ASSOCIATE", "DISASSOCIATE"),
    *("ALTER INDEX", "DROP INDEX", "ALTER TRIGGER", "DROP TRIGGER", "ALTER MATERIALIZED VIEW", "ALTER SUMMARY"),
    *("DROP MATERIALIZED VIEW LOG", "TRUNCATE MATERIALIZED VIEW LOG"),
)
_HARMLESS_CLAUSES = (
    *("LOGGING", "NOLOGGING", "PARALLEL", "NOPARALLEL", "CACHE", "NOCACHE", "COMPRESS", "NOCOMPRESS", "ROW STORE"),
    *("COLUMN STORE", "PCTFREE", "PCTUSED", "INITRANS", "MAXTRANS", "STORAGE", "MONITORING", "NOMONITORING", "READ"),
    *("INMEMORY", "NO INMEMORY", "RESULT_CACHE", "ALLOCATE", "DEALLOCATE", "FLASHBACK ARCHIVE", "NO FLASHBACK"),
    *("ANNOTATIONS", "MEMOPTIMIZE", "NO MEMOPTIMIZE", "MINIMIZE", "NOMINIMIZE", "SET INTERVAL", "SET STORE IN"),
    *("SET SUBPARTITION TEMPLATE", "SET PARTITIONING", "DISABLE ROW", "DISABLE ALL", "DISABLE TABLE", "ENABLE"),
    *("ADD SUPPLEMENTAL LOG", "DROP SUPPLEMENTAL LOG"),
    *("MODIFY DEFAULT ATTRIBUTES", "ADD OVERFLOW TABLESPACE", "ILM ADD", "ILM DISABLE", "ILM", "DROP INDEX"),
)
# The Segment Advisor asks with these whether a segment could be shrunk. They move nothing.
_SHRINK_CHECKS = tuple(f"SHRINK SPACE {how} CHECK" for how in ("", "COMPACT", "CASCADE", "COMPACT CASCADE"))
_PERIOD_DOUBT = Doubt("LogMiner shows no change to a table while it has a valid-time period")
# The clauses that may follow another clause.
_CLAUSE_STARTS = ("ADD", "MODIFY", "DROP", "SET UNUSED", "RENAME", "DISABLE", "MOVE", "SHRINK")
_CONSTRAINTS = ("CONSTRAINT", "PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK")
# DISABLE alone is the state of the constraint before it.
_AFTER_A_COLUMN = (
    *(it for it in _CLAUSE_STARTS if it != "DISABLE"),
    *(f"DISABLE {how} {what}" for how in ("", "VALIDATE", "NOVALIDATE") for what in _CONSTRAINTS[:3]),
)
_AFTER_A_DEFAULT = (
    *("NOT NULL", "NULL", "REFERENCES", "ENCRYPT", "VISIBLE", "INVISIBLE", "ENABLE", "ANNOTATIONS", "LOB"),
    *_CONSTRAINTS,
)


def actions_of(sql: str) -> list[Action]:
    try:
        return list(_statement(Words.of(sql)))
    except ValueError:
        return [Doubt("its effect cannot be told from its text")]


def _statement(words: Words) -> Iterator[Action]:
    if words.accept(*_HARMLESS_STATEMENTS):
        return
    verb = words.expect("ALTER TABLE", "TRUNCATE TABLE", "DROP TABLE", "DROP MATERIALIZED VIEW", "RENAME")
    words.accept("IF EXISTS")
    words.last_name()
    if verb == "RENAME":
        words.expect("TO")
        yield ddl.Leave(words.last_name())
    elif verb == "TRUNCATE TABLE":
        yield ddl.Truncate()
    elif verb != "ALTER TABLE":
        if not words.accept("PRESERVE TABLE"):
            yield ddl.Leave()
    elif (actions := _partition_clause(words)) is not None:
        yield from actions
    else:
        while words:
            yield from _clause(words)
            words.until(*_CLAUSE_STARTS)


def _partition_clause(words: Words) -> list[Action] | None:
    """Each of these stands alone in its statement."""
    verbs = ("DROP", "TRUNCATE", "MERGE", "ADD", "EXCHANGE", "SPLIT", "COALESCE", "MOVE", "MODIFY", "RENAME")
    phrases = [f"{verb} {noun}" for verb in verbs for noun in ("PARTITION", "SUBPARTITION")]
    if not (phrase := words.accept(*phrases, *(f"{it}S" for it in phrases[:6]))):
        return None
    verb, noun = phrase.split()
    if verb in ("DROP", "TRUNCATE"):
        return [ddl.ReplaceRows()]
    if verb == "RENAME":
        return [ddl.RenamePartition()]
    if verb == "EXCHANGE":
        name = None if words.at("FOR") else words.name()
        words.until("WITH TABLE")
        words.expect("WITH TABLE")
        return [ddl.ReplaceRows(name and f'{noun} ("{name}")', words.last_name())]
    if words.has_ahead(*_SHRINK_CHECKS):
        return []
    if words.has_ahead("INCLUDING ROWS"):
        return [Doubt("it leaves some rows out")]
    if verb in ("SPLIT", "MERGE", "COALESCE") or words.at("BY") or words.has_ahead("COALESCE SUBPARTITION"):
        return [ddl.MoveRows(drops_partitions=True)]
    # Only a new hash partition, which has no VALUES, takes rows from the others.
    may_move = verb != "MODIFY" or words.has_ahead("ADD SUBPARTITION", "SHRINK SPACE")
    return [ddl.MoveRows()] if may_move and not words.has_ahead("VALUES") else []


def _clause(words: Words) -> Iterator[Action]:
    if words.at("MODIFY LOB ("):
        words.skip()
        return
    if words.accept(*_HARMLESS_CLAUSES, *_SHRINK_CHECKS):
        return
    if words.at("DROP ( PERIOD FOR", "DROP PERIOD FOR"):
        words.skip()
        yield _PERIOD_DOUBT
        return
    match words.expect(
        "DROP UNUSED COLUMNS",
        "DROP COLUMNS CONTINUE",
        "RENAME TO",
        "RENAME COLUMN",
        "RENAME CONSTRAINT",
        *_CLAUSE_STARTS,
    ):
        case "ADD":
            for item in _items(words):
                yield from _added(item)
        case "MODIFY" | "DROP" | "DISABLE" as verb if verb == "DISABLE" or words.at(*_CONSTRAINTS):
            words.accept("VALIDATE", "NOVALIDATE")
            constraint = _constraint(words)
            if verb != "MODIFY" or words.until(*_AFTER_A_COLUMN).has_ahead("DISABLE", "NOVALIDATE"):
                yield constraint
        case "MODIFY":
            for item in _items(words):
                yield from _modified(item)
        case "DROP" | "SET UNUSED" as verb:
            names = [words.name()] if words.accept("COLUMN") else [it.name() for it in words.items()]
            yield ddl.DropColumns(tuple(names), is_physical=verb == "DROP")
        case "DROP UNUSED COLUMNS" | "DROP COLUMNS CONTINUE":
            yield ddl.DropColumns((), is_physical=True)
        case "RENAME TO":
            name = words.last_name()
            yield ddl.Leave(None if name.startswith("BIN$") else name)
        case "RENAME COLUMN" | "RENAME CONSTRAINT" as verb:
            old, _, new = words.name(), words.expect("TO"), words.name()
            yield (ddl.RenameColumn if verb == "RENAME COLUMN" else ddl.RenameConstraint)(old, new)
        case "MOVE" | "SHRINK":
            yield Doubt("it leaves some rows out") if words.has_ahead("INCLUDING ROWS") else ddl.MoveRows()
        case _:
            raise NotUnderstood


def _items(words: Words) -> list[Words]:
    if words.at("("):
        return words.items()
    item = words.until(*_AFTER_A_COLUMN, after_first=True)  # a column may be called MOVE
    words.accept("DROP IDENTITY")
    return [item]


def _added(item: Words) -> Iterator[Action]:
    if item.has_ahead("PRIMARY KEY"):
        yield ddl.AddPrimaryKey()
    # The column of extended statistics is hidden, and is not stored.
    if item.at(*_CONSTRAINTS, "SUPPLEMENTAL LOG") or item.has_ahead("FOR STATISTICS"):
        return
    if item.at("PERIOD FOR"):
        yield _PERIOD_DOUBT
        return
    name, declared = item.name(), declared_type(item)
    item = item.until("STORE AS")
    if declared is None or item.has_ahead("AS", "DOMAIN"):  # a domain may bring a default
        yield Doubt(f"the values of {name} are computed, or of a type that redo does not give")
        return
    is_required, default = item.has_ahead("NOT NULL", "ON NULL", "PRIMARY KEY"), None
    item.until("DEFAULT")
    if item.accept("DEFAULT"):
        item.accept("ON NULL FOR INSERT ONLY", "ON NULL FOR INSERT AND UPDATE", "ON NULL")
        try:
            default = constant(item.until(*_AFTER_A_DEFAULT, after_first=True), declared)
        except ValueError:
            default = ddl.UNKNOWN
    yield ddl.AddColumn(
        name, declared, nullable=not is_required or item.has_ahead("DISABLE", "NOVALIDATE"), default=default
    )


def _modified(item: Words) -> Iterator[Action]:
    name, declared = item.name(), declared_type(item)
    item = item.until("STORE AS")
    if item.has_ahead("PRIMARY KEY"):
        yield ddl.AddPrimaryKey()
    if item.has_ahead("AS") and not item.has_ahead("IDENTITY"):
        yield Doubt(f"the expression of {name} has changed")
    allows_null = False
    while item:
        if not item.accept("NOT NULL", "DEFAULT NULL", "ON NULL", "SET NULL"):
            allows_null |= bool(item.at("NULL"))
            item.skip()
    yield ddl.ModifyColumn(name, declared, allows_null)


def _constraint(words: Words) -> ddl.Unenforce:
    kind = words.expect(*_CONSTRAINTS)
    if kind == "UNIQUE":
        return ddl.Unenforce(columns=tuple(it.name() for it in words.items()))
    return ddl.Unenforce(words.name() if kind == "CONSTRAINT" else None)
