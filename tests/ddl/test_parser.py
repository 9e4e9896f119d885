"""DDL as people type it. What must never happen is that a statement which matters is read as harmless."""

import pytest

from redoline.core.ddl import (
    UNKNOWN,
    AddColumn,
    AddPrimaryKey,
    DeclaredType,
    Doubt,
    DropColumns,
    Leave,
    ModifyColumn,
    MoveRows,
    RenameColumn,
    RenameConstraint,
    RenamePartition,
    ReplaceRows,
    Truncate,
    Unenforce,
)
from redoline.sources.oracle.logminer.ddl import actions_of

NUMBER, DATE, TEXT = DeclaredType("NUMBER"), DeclaredType("DATE"), DeclaredType("VARCHAR2", 9)
CLOB = DeclaredType("CLOB", 4000)


def add(name, type=NUMBER, default=None, nullable=True):
    return AddColumn(name, type, nullable, default)


def drop(*names):
    return DropColumns(names, is_physical=True)


def modify(name, type=None, allows_null=False):
    return ModifyColumn(name, type, allows_null)


STATEMENTS = {
    "truncate table t": [Truncate()],
    '/* drop table t */ TRUNCATE\n\tTABLE "App"."a ""b" -- it\'s\n REUSE STORAGE;\0': [Truncate()],
    "Alter /*+ parallel */ Table app . t\r\nDrop/**/Column--x\nc;": [drop("C")],
    'alter table "ADD" drop column "drop column"': [drop("drop column")],
    "alter table if exists t drop column c": [drop("C")],
    "alter table move add shrink number": [add("SHRINK")],
    'drop table t AS "BIN$abc==$0"': [Leave()],
    "DROP TABLE app.t CASCADE CONSTRAINTS PURGE": [Leave()],
    "drop materialized view t": [Leave()],
    "drop materialized view t preserve table": [],
    'rename t to "New t"': [Leave("New t")],
    "grant select on t to x": [],
    "comment on column t.c is 'drop column c'": [],
    "create unique index i on t (c)": [],
    "analyze table t compute statistics": [],
    "drop materialized view log on t": [],
}
CLAUSES = {
    # Oracle's own
    "shrink space CHECK": [],
    "shrink space compact cascade check": [],
    'modify partition "P" shrink space CHECK': [],
    'modify subpartition "P" shrink space CHECK': [],
    'modify lob ("C") (shrink space CHECK)': [],
    'modify partition "P" lob ("C") (shrink space CHECK)': [],
    "add (SYS_STU0K$QX64#I01CKJ5FPGFK3W9 as (sys_op_combined_hash(a, b)) virtual BY USER for statistics)": [],
    'add ("SYS_STS0K$QX64#I01CKJ5FPGFK3W9" as (upper(a)) virtual BY SYSTEM for statistics, c date)': [add("C", DATE)],
    # Adding
    "add c number": [add("C")],
    'add ("c d" number(5), e$# number(*,2), f integer, g decimal, h number(5,-2))': [
        add("c d", DeclaredType("NUMBER", 22, 5, 0)),
        add("E$#", DeclaredType("NUMBER", 22, None, 2)),
        add("F", DeclaredType("NUMBER", 22, None, 0)),
        add("G", DeclaredType("NUMBER", 22, None, 0)),
        add("H", DeclaredType("NUMBER", 22, 5, -2)),
    ],
    "add c timestamp(3) with local time zone": [add("C", DeclaredType("TIMESTAMP(3) WITH LOCAL TIME ZONE"))],
    "add c interval day(3) to second(2)": [add("C", DeclaredType("INTERVAL DAY TO SECOND"))],
    "add c varchar2(9 char) default 'it''s, (add' not null": [add("C", TEXT, "it's, (add", nullable=False)],
    "add c varchar2(9) default q'[a'--]' add d date": [add("C", TEXT, "a'--"), add("D", DATE)],
    "add c varchar2(9) default Q'!/*')!'": [add("C", TEXT, "/*')")],
    "add c varchar2(9) default ''": [add("C", TEXT)],
    "add c char(3) default 07": [add("C", DeclaredType("CHAR", 3), "7  ")],
    "add c number default null null": [add("C")],
    "add c number default (-1.5) constraint n not null enable": [add("C", default="-1.5", nullable=False)],
    "add c number default on null 0": [add("C", default="0", nullable=False)],
    "add c number default 1 not null disable": [add("C", default="1")],
    "add c number check (c is not null) references p (id) on delete set null": [add("C")],
    "add c date default date '2020-1-2'": [add("C", DATE, "2020-01-02 00:00:00")],
    "add c date default to_date('2020-01-02 03:04:05', 'yyyy-mm-dd hh24:mi:ss')": [
        add("C", DATE, "2020-01-02 03:04:05")
    ],
    "add (c clob) lob (c) store as securefile (disable storage in row)": [add("C", CLOB)],
    "add c clob lob (c) store as (tablespace x)": [add("C", CLOB)],
    "add (c number, constraint u unique (c, d))": [add("C")],
    "add c number primary key": [AddPrimaryKey(), add("C", nullable=False)],
    # Columns that are named like keywords
    **{
        f"add {name} number": [add(name.upper())]
        for name in ("move", "disable", "supplemental", "overflow", "partitions", "lob", "storage", "primary")
    },
    'add ("CONSTRAINT" number, partition number)': [add("CONSTRAINT"), add("PARTITION")],
    "modify lob varchar2(9)": [modify("LOB", TEXT)],
    "modify move null": [modify("MOVE", allows_null=True)],
    "drop (move, unused)": [drop("MOVE", "UNUSED")],
    "rename column move to disable": [RenameColumn("MOVE", "DISABLE")],
    # Other changes of columns
    "modify (c number null, d not null, e default null)": [modify("C", NUMBER, True), modify("D"), modify("E")],
    "modify c default on null 1": [modify("C")],
    "modify c clob lob (c) store as securefile": [modify("C", CLOB)],
    "modify c drop identity": [modify("C")],
    "drop (c, d) cascade constraints checkpoint 500": [drop("C", "D")],
    "set unused column c online": [DropColumns(("C",), is_physical=False)],
    "drop unused columns checkpoint 9": [drop()],
    "add (a number) modify (b null) drop (c) set unused (d)": [
        *(add("A"), modify("B", allows_null=True), drop("C")),
        DropColumns(("D",), is_physical=False),
    ],
    # Keys
    "add constraint pk primary key (a, b) using index tablespace x": [AddPrimaryKey()],
    "modify (c primary key)": [AddPrimaryKey(), modify("C")],
    "drop primary key cascade drop index": [Unenforce()],
    "drop constraint a drop unique (b, c) keep index": [Unenforce("A"), Unenforce(columns=("B", "C"))],
    "disable novalidate constraint pk": [Unenforce("PK")],
    "modify constraint pk rely disable novalidate": [Unenforce("PK")],
    "modify constraint pk rely": [],
    "modify constraint fk rely disable primary key": [Unenforce()],
    "modify c null disable constraint pk": [modify("C", allows_null=True), Unenforce("PK")],
    "add c number disable primary key": [add("C"), Unenforce()],
    "enable constraint fk disable constraint pk": [Unenforce("PK")],
    "rename constraint a to b": [RenameConstraint("A", "B")],
    # The table
    "rename to u": [Leave("U")],
    'rename to "BIN$abc==$0"': [Leave()],
    "nologging parallel 4 rename to u": [Leave("U")],
    "move online tablespace x lob (c) store as (cache) update indexes": [MoveRows()],
    "shrink space cascade": [MoveRows()],
    # Partitions
    "drop partition p update global indexes": [ReplaceRows()],
    "drop partitions p, q": [ReplaceRows()],
    "truncate subpartition for (1, 'a') drop storage": [ReplaceRows()],
    "exchange partition p with table s.u without validation": [ReplaceRows('PARTITION ("P")', "U")],
    "exchange partition for (date '2020-01-01') with table u": [ReplaceRows(None, "U")],
    "split partition p at (5) into (partition a, partition b)": [MoveRows(drops_partitions=True)],
    "merge partitions a, b into partition c": [MoveRows(drops_partitions=True)],
    "modify partition by hash (id) partitions 4 online": [MoveRows(drops_partitions=True)],
    "modify partition p coalesce subpartition": [MoveRows(drops_partitions=True)],
    "modify partition p add subpartition s": [MoveRows()],
    "move partition p compress": [MoveRows()],
    "rename partition p to q": [RenamePartition()],
    "add partition p": [MoveRows()],
}
HARMLESS = [
    "add partition p values less than (maxvalue)",
    "modify partition p add values ('x')",
    "modify partition p read only",
    "set interval (numtoyminterval(1, 'month'))",
    "add constraint fk foreign key (c) references p (id) on delete set null disable novalidate",
    "add supplemental log data (primary key, all) columns",
    "add (supplemental log group g (c) always)",
    "modify lob (c) (shrink space)",
    "ilm add policy row store compress advanced row after 30 days of no modification",
    "pctfree 5 storage (next 1m) nologging enable row movement disable all triggers",
    "read only",
]
UNKNOWN_DEFAULTS = [
    "add c date default sysdate",
    "add c date default '01-JAN-20'",
    "add c date default to_date('01-02-2020', 'dd-mm-yyyy')",
    "add c timestamp with time zone default timestamp '2020-01-01 00:00:00'",
    "add c number default s.nextval",
    "add c number default 1 + 1",
    "add c number(5,-2) default 149",
    "add c float(4) default 1.2345",
    f"add c number default 1.{'1' * 45}",
    "add c varchar2(9) default 'a' || 'b'",
    "add c varchar2(9) default null || 'b'",
    "add c varchar2(9) default 1.50",
    "add c varchar2(9) default user",
    "add c char(3) default 'é'",
    "add c raw(2) default 'AB'",
]
DOUBTFUL = [
    "add c number domain d",
    "add c number generated always as identity",
    "add c as (a + b)",
    "add c app.address",
    "add period for valid",
    "modify c as (a - b)",
    "move including rows where a > 0",
    "move partition p including rows where a > 0",
    "modify partition by hash (id) including rows where a > 0",
    "row archival",
    "add (c number",
    "something new",
]


@pytest.mark.parametrize("sql", STATEMENTS)
def test_statements(sql):
    assert actions_of(sql) == STATEMENTS[sql]


@pytest.mark.parametrize("clause", [*CLAUSES, *HARMLESS])
def test_clauses(clause):
    assert actions_of(f"ALTER TABLE app.t {clause}") == CLAUSES.get(clause, [])


@pytest.mark.parametrize(
    "sql", [*(f"alter table t {it}" for it in DOUBTFUL), "flashback table t to before drop", "truncate cluster c", ""]
)
def test_what_cannot_be_told_from_the_text_is_in_doubt(sql):
    assert Doubt in map(type, actions_of(sql))


@pytest.mark.parametrize("clause", UNKNOWN_DEFAULTS)
def test_a_default_is_never_guessed(clause):
    assert [it.default for it in actions_of(f"alter table t {clause}")] == [UNKNOWN]
