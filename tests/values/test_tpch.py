"""An analyst's queries on a schema of bare NUMBER columns, copied with default settings."""

from decimal import Decimal

import clickhouse_connect
import numpy as np
from clickhouse_connect.driver.exceptions import DatabaseError

from tests.support import tpch

SCALE = 0.01
CHANGED_SHARE = 0.01
# ClickHouse cuts a quotient to the scale of its left side, which is lower in the exact tables than in the copy. The
# answers of these queries are quotients, and agree in all the places that the exact tables give. All others are equal.
TOLERANCES = {8: Decimal("0.0001"), 14: Decimal("0.0001"), 17: Decimal("0.01")}


def copy_with_changes(replica, tables):
    """Load the tables, then insert, update and delete scattered rows. Return what Oracle then holds."""
    random = np.random.default_rng(0)
    late = {name: random.random(len(rows)) < CHANGED_SHARE for name, rows in tables.items()}
    for name, rows in tables.items():
        tpch.create_in_oracle(replica.app, name, rows.filter(~late[name]))
    replica.sync()

    changed = dict(tables)
    for name, rows in tables.items():
        tpch.insert(replica.app, name, rows.filter(late[name]))
        if name in tpch.UPDATED:
            updated, deleted = random.random((2, len(rows))) < CHANGED_SHARE
            changed[name] = tpch.update(replica.app, name, rows, updated).filter(~deleted)
            tpch.delete(replica.app, name, rows.filter(deleted))
    replica.sync()
    return changed


def test_the_22_queries_give_the_same_answers_as_on_exactly_typed_tables(replica):
    tables = copy_with_changes(replica, tpch.generate(SCALE))
    server, wrong = replica.clickhouse, {}
    with clickhouse_connect.get_client(
        dsn=server.url, username=server.user, password=server.password, database=replica.database
    ) as analyst:
        for name, rows in tables.items():
            analyst.command(f"CREATE TABLE exact_{name} ({tpch.exact_columns(rows)}) ENGINE = MergeTree ORDER BY ()")
            analyst.insert_arrow(f"exact_{name}", rows)

        for number in range(1, 23):
            expected = analyst.query(tpch.query(number, "exact_{}")).result_rows
            assert not tpch.is_vacuous(expected), number
            try:
                answer = analyst.query(tpch.query(number, "{}_current")).result_rows
            except DatabaseError as error:
                wrong[number] = str(error)
                continue
            if not tpch.agree(answer, expected, TOLERANCES.get(number, Decimal(0))):
                wrong[number] = f"{answer[:2]} instead of {expected[:2]}"

    assert not wrong, "\n".join(f"Query {number}: {how}" for number, how in wrong.items())
