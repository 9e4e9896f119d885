"""Random concurrent transactions and DDL on Oracle, and an independent model of what they committed."""

from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

from redoline_sandbox.oracle import OracleError

TABLES = ("a", "b")
# A lean database logs only the primary key, or for keyless tables nothing but what an update sets.
# Their number is prime, so that each kind meets every other choice that the seed makes.
KINDS = ("plain", "lean", "lob", "keyless", "plain", "lean", "lean lob", "lean keyless", "extended", "lob", "plain")
# A transaction keeps to one block of keys while it is open, so none ever waits for another.
BLOCKS, BLOCK_SIZE = 3, 1000
# Every row begins with an id, a group and a note, whatever DDL has named them. Added columns follow.
FIRST_COLUMNS = ("id", "grp", "note")
# Each needs a wider ClickHouse type than the one before.
FRACTIONS = (Decimal("0.5"), Decimal("0.00000025"), Decimal("0.000000000000125"))


def is_looked_up(kind):
    return "lob" in kind or kind == "extended"


@dataclass
class Transaction:
    session: object
    block: int
    # This block's rows as the transaction sees them: by table, then by id.
    rows: dict
    # Each change as (table, row before, row after).
    changes: list = field(default_factory=list)
    savepoint: tuple | None = None
    # It changes nothing more, and commits only some turns later.
    is_lingering: bool = False

    def rewrite(self, table, ids, new_row):
        """Replace each of these rows with what `new_row` makes of it, or remove it for None."""
        before = [self.rows[table].pop(id) for id in list(ids)]
        for old, new in zip(before, map(new_row, before), strict=True):
            self.write(table, old, new)

    def write(self, table, old, new):
        self.changes.append((table, *(row and row[: len(FIRST_COLUMNS)] for row in (old, new))))
        if new:
            self.rows[table][new[0]] = new


@dataclass
class Commit:
    # The commit's SCN lies between these.
    earliest_scn: int
    latest_scn: int
    # By table, its columns and its rows.
    states: dict = field(repr=False)
    changes: list = field(repr=False, default_factory=list)


def copy_of(rows):
    return {table: dict(its_rows) for table, its_rows in rows.items()}


class Workload:
    def __init__(self, oracle, random, kind="plain", odd_number_rate=0):
        """With an `odd_number_rate`, numbers have no precision, and that share of them needs a wider type than most."""
        self._oracle, self._random, self._odd_number_rate = oracle, random, odd_number_rate
        self.admin = oracle.session()
        self._open = {}
        self.committed = {block: {table: {} for table in TABLES} for block in range(BLOCKS)}
        self.columns = {table: list(FIRST_COLUMNS) for table in TABLES}
        # The added columns that allow no NULL.
        self.required = {table: set() for table in TABLES}
        self._history = [Commit(0, 0, self._states())]
        self._has_key = "keyless" not in kind
        key = "PRIMARY KEY" if self._has_key else ""
        note = "CLOB" if "lob" in kind else "VARCHAR2(8000)" if kind == "extended" else "VARCHAR2(4000)"
        # The long note makes LogMiner continue the statement in a second row. If it can be, it is stored in pieces.
        self._long_note = "é'" * (2600 if is_looked_up(kind) else 1300)
        columns = f"(id {self.number(9)} {key}, grp {self.number(4)}, note {note})"
        blocks = ", ".join(f"PARTITION p{it} VALUES LESS THAN ({(it + 1) * BLOCK_SIZE})" for it in range(BLOCKS))
        self.admin.execute(f"CREATE TABLE a {columns}")
        self.admin.execute(f"CREATE TABLE b {columns} PARTITION BY RANGE (id) ({blocks})")
        if "lean" in kind:
            self.admin.execute("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA")
            if self._has_key:
                self.admin.execute("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (PRIMARY KEY) COLUMNS")
            self.admin.execute("ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS")

    def number(self, digits):
        return "NUMBER" if self._odd_number_rate else f"NUMBER({digits})"

    def states_at(self, table, scn):
        """Return the columns and rows that the table can have had at this SCN; nearly always just one pair."""
        return [self._history[at].states[table] for at in self._last_commits_by(scn)]

    def changes_after(self, table, scn):
        """Return, likewise, each set of changes that can have been committed since."""
        return [
            Counter(change[1:] for it in self._history[at + 1 :] for change in it.changes if change[0] == table)
            for at in self._last_commits_by(scn)
        ]

    def step(self):
        block = self._random.randrange(BLOCKS)
        if block not in self._open:
            self._open[block] = Transaction(self._oracle.session(), block, copy_of(self.committed[block]))
        actions = {
            self._insert: 8, self._update: 4, self._delete: 2, self._shift_keys: 2, self._swap_keys: 1, self._fail: 1,
            self._savepoint: 2, self._rollback_to_savepoint: 2, self._commit: 5, self._rollback: 1, self._switch_log: 1,
        }  # fmt: skip
        if self._open[block].is_lingering:
            actions = {self._commit: 1, self._switch_log: 1, lambda tx, table: None: 3}
        elif not self._open[block].changes:
            actions |= {self._insert_across_a_log_switch: 3, self._update_in_parallel: 2, self._lengthen_notes: 4}
        (action,) = self._random.choices(list(actions), list(actions.values()))
        action(self._open[block], self._random.choice(TABLES))

    def finish(self):
        for transaction in list(self._open.values()):
            self._commit(transaction, None)

    def record(self, run, changes=()):
        """Note the model's state as that of a commit or a DDL statement."""
        earliest = self._scn()
        run()
        self._history.append(Commit(earliest, self._scn(), self._states(), list(changes)))

    def _states(self):
        return {
            table: (tuple(names), [row for block in self.committed.values() for row in block[table].values()])
            for table, names in self.columns.items()
        }

    def _last_commits_by(self, scn):
        certain = max(at for at, commit in enumerate(self._history) if commit.latest_scn <= scn)
        return [at for at in range(certain, len(self._history)) if self._history[at].earliest_scn <= scn]

    def _insert_across_a_log_switch(self, tx, table):
        self.admin.execute("BEGIN sandbox.fill_log(3000); END;")
        self._insert(tx, table, self._long_note)
        tx.is_lingering = True

    def _lengthen_notes(self, tx, table):
        """No other change of the transaction names these rows."""
        note, long_note = self.columns[table][2], self._long_note[2:] + f"{self._random.randrange(100):02}"
        where = f"{self._in_block(tx, table)} AND {note} IS NOT NULL"
        tx.session.execute(f"UPDATE {table} SET {note} = :note WHERE {where}", [long_note])
        ids = [id for id, row in tx.rows[table].items() if row[2] is not None]
        tx.rewrite(table, ids, lambda row: (*row[:2], long_note, *row[3:]))
        tx.is_lingering = bool(ids)

    def _update_in_parallel(self, tx, table):
        """Oracle lets a transaction do nothing else to that table, before or afterwards."""
        tx.session.rollback()
        tx.session.execute("ALTER SESSION ENABLE PARALLEL DML")
        self._update(tx, table, hint="/*+ PARALLEL(3) */")
        tx.is_lingering = True

    def _insert(self, tx, table, note=None):
        id = self._perhaps_odd(tx.block * BLOCK_SIZE + self._random.randrange(12), FRACTIONS)
        if id not in tx.rows[table]:
            grp, any_note, *added = self._values(table)
            row = id, grp, note or any_note, *added
            tx.write(table, None, row)
            tx.session.execute(
                f"INSERT INTO {table} VALUES ({', '.join(f':v{it}' for it in range(len(row)))})", list(row)
            )

    def _update(self, tx, table, hint=""):
        ids, where = self._some_rows(tx, table)
        values = dict(self._random.sample(list(enumerate(self._values(table), 1)), self._random.randint(1, 2)))
        assignments = ", ".join(f"{self.columns[table][at]} = :v{at}" for at in values)
        tx.session.execute(f"UPDATE {hint} {table} SET {assignments} WHERE {where}", list(values.values()))
        tx.rewrite(table, ids, lambda row: tuple(values.get(at, value) for at, value in enumerate(row)))

    def _delete(self, tx, table):
        ids, where = self._some_rows(tx, table)
        tx.session.execute(f"DELETE FROM {table} WHERE {where}")
        tx.rewrite(table, ids, lambda row: None)

    def _shift_keys(self, tx, table):
        self._set_keys(tx, table, "{id} + 1")
        tx.rewrite(table, tx.rows[table], lambda row: (row[0] + 1, *row[1:]))

    def _swap_keys(self, tx, table):
        if rows := tx.rows[table]:
            mirror = min(rows) + max(rows)
            self._set_keys(tx, table, f"{mirror} - {{id}}")
            tx.rewrite(table, rows, lambda row: (mirror - row[0], *row[1:]))

    def _fail(self, tx, table):
        if len(tx.rows[table]) > 1 and self._has_key:
            try:
                self._set_keys(tx, table, str(min(tx.rows[table])))
            except OracleError:
                return
            raise AssertionError("Oracle accepted a duplicate key")

    def _set_keys(self, tx, table, value):
        id = self.columns[table][0]
        tx.session.execute(f"UPDATE {table} SET {id} = {value.format(id=id)} WHERE {self._in_block(tx, table)}")

    def _savepoint(self, tx, table):
        tx.session.execute("SAVEPOINT s")
        tx.savepoint = copy_of(tx.rows), list(tx.changes)

    def _rollback_to_savepoint(self, tx, table):
        if tx.savepoint:
            tx.session.execute("ROLLBACK TO s")
            tx.rows, tx.changes = copy_of(tx.savepoint[0]), list(tx.savepoint[1])

    def _commit(self, tx, table):
        self.committed[tx.block] = tx.rows
        self.record(tx.session.commit, tx.changes)
        self._open.pop(tx.block).session.close()

    def _rollback(self, tx, table):
        tx.session.rollback()
        self._open.pop(tx.block).session.close()

    def _switch_log(self, tx, table):
        self.admin.execute("ALTER SYSTEM SWITCH LOGFILE")

    def _values(self, table):
        note = self._random.choice([None, "it's", f"note {self._random.randrange(1000)}", self._long_note])
        added = self.columns[table][len(FIRST_COLUMNS) :]
        numbers = (self._random.choice([5, -60, 700 if name in self.required[table] else None]) for name in added)
        return self._perhaps_odd(self._random.choice([None, 1, 2, 3])), note, *map(self._perhaps_odd, numbers)

    def _perhaps_odd(self, number, addends=(*FRACTIONS, 10**20)):
        is_odd = number is not None and self._odd_number_rate and self._random.random() < self._odd_number_rate
        return number + self._random.choice(addends) if is_odd else number

    def _some_rows(self, tx, table):
        every = self._random.randint(1, 4)
        ids = {id for id in tx.rows[table] if id % every == 0}
        return ids, f"{self._in_block(tx, table)} AND MOD({self.columns[table][0]}, {every}) = 0"

    def _in_block(self, tx, table):
        return f"{self.columns[table][0]} BETWEEN {tx.block * BLOCK_SIZE} AND {(tx.block + 1) * BLOCK_SIZE - 1}"

    def _scn(self):
        return int(self.admin.execute("SELECT current_scn FROM v$database")[0][0])
