"""Random DDL for the workload's tables."""

from itertools import count

from tests.simulation.model import BLOCK_SIZE, BLOCKS, FIRST_COLUMNS, TABLES


class SchemaChanges:
    def __init__(self, workload, random):
        self._workload, self._random = workload, random
        self._numbers = count()
        self.count = 0

    def run_one(self):
        self._workload.finish()  # DDL needs the table to itself
        actions = {
            self._add: 5, self._drop: 4, self._rename: 4, self._widen: 2, self._allow_null: 1, self._truncate: 2,
            self._move: 1, self._empty_partition: 2, self._comment: 1, self._maintain: 2,
        }  # fmt: skip
        (action,) = self._random.choices(list(actions), list(actions.values()))
        if sql := action(self._random.choice(TABLES)):
            sql = self._random.choice([str, str.lower, lambda it: it.replace(" ", " /* ' */\n", 2)])(sql)
            self._workload.record(lambda: self._workload.admin.execute(sql))
            self.count += 1

    def _add(self, table):
        columns, clauses = self._workload.columns[table], []
        for name in self._random.sample(
            [it for it in ("x", "y", "z", "w") if it not in columns], max(0, min(2, 5 - len(columns)))
        ):
            default, is_required = self._random.choice([(None, False), (7, False), (-8, True)])
            columns.append(name)
            self._workload.required[table] -= {name}
            self._workload.required[table] |= {name} if is_required else set()
            self._rewrite(table, lambda row, default=default: (*row, default))
            clause = f"{name} {self._workload.number(5)}"
            clauses.append(clause + f" DEFAULT {default}" * bool(default) + " NOT NULL" * is_required)
        return clauses and f"ALTER TABLE {table} ADD ({', '.join(clauses)})"

    def _drop(self, table):
        columns = self._workload.columns[table]
        if len(columns) == len(FIRST_COLUMNS):
            return f"ALTER TABLE {table} DROP UNUSED COLUMNS"
        at = self._random.randrange(len(FIRST_COLUMNS), len(columns))
        self._rewrite(table, lambda row: row[:at] + row[at + 1 :])
        how = self._random.choice(["DROP COLUMN {}", "DROP ({})", "SET UNUSED COLUMN {}"])
        return f"ALTER TABLE {table} {how.format(columns.pop(at))}"

    def _rename(self, table):
        columns, required = self._workload.columns[table], self._workload.required[table]
        at = self._random.randrange(len(columns))
        old, columns[at] = columns[at], f"named{next(self._numbers)}"
        required |= {columns[at]} if old in required else set()
        return f"ALTER TABLE {table} RENAME COLUMN {old} TO {columns[at]}"

    def _widen(self, table):
        columns = self._workload.columns[table]
        # Oracle does not let a partitioning column change.
        at = self._random.choice([at for at in range(len(columns)) if at != 2 and (table, at) != ("b", 0)])
        return f"ALTER TABLE {table} MODIFY {columns[at]} {self._workload.number(12)}"

    def _allow_null(self, table):
        if names := sorted(self._workload.required[table].intersection(self._workload.columns[table])):
            self._workload.required[table].remove(names[0])
            return f"ALTER TABLE {table} MODIFY ({names[0]} NULL)"
        return None

    def _truncate(self, table):
        self._empty(table, range(BLOCKS))
        return f"TRUNCATE TABLE {table}"

    def _move(self, table):
        return "ALTER TABLE a MOVE ONLINE" if table == "a" else "ALTER TABLE b MOVE PARTITION p0 UPDATE INDEXES"

    def _empty_partition(self, table):
        block = self._random.randrange(BLOCKS)
        self._empty("b", [block])
        return f"ALTER TABLE b TRUNCATE PARTITION FOR ({block * BLOCK_SIZE}) UPDATE INDEXES"

    def _comment(self, table):
        return f"COMMENT ON TABLE {table} IS 'drop column'"

    def _maintain(self, table):
        self._workload.admin.execute("BEGIN sandbox.run_maintenance; END;")

    def _rewrite(self, table, new_row):
        for rows in self._workload.committed.values():
            rows[table] = {id: new_row(row) for id, row in rows[table].items()}

    def _empty(self, table, blocks):
        for block in blocks:
            self._workload.committed[block][table] = {}
