"""A lookup reads columns by name, and DDL can change what the names mean while it runs."""

import pytest

from tests.ddl.checks import alter, run


def swap(one, other):
    return [alter(f"RENAME COLUMN {old} TO {new}") for old, new in ((one, "spare"), (other, one), ("spare", other))]


@pytest.fixture
def oracle_options():
    return {"anomaly_rate": 0}


def run_before_lookups(replica, *rounds):
    """Run each round of statements just before one lookup."""
    left = list(rounds)

    def before_statement(_, sql):
        if left and "AS OF SCN" in sql and "GETLENGTH" in sql:
            for statement in left.pop(0):
                replica.app.execute(statement)

    replica.oracle.before_statement = before_statement
    return left


@pytest.mark.parametrize("engine", ["replacing", "merge", "append"])
@pytest.mark.parametrize(
    ("rounds", "values"),
    [
        ([swap("a", "b")], {"a": "second", "b": "first"}),
        ([swap("id", "n")], {"id": 2, "n": 1}),
        ([[alter("RENAME COLUMN a TO c")]], {"c": "first", "b": "second"}),
        ([[alter("RENAME COLUMN a TO c")], [alter("DROP COLUMN b")]], {"c": "first"}),
    ],
    ids=["swap", "swap of the key", "rename", "twice"],
)
def test_ddl_during_a_lookup_is_followed(replica, engine, rounds, values):
    replica.configure(tables=[{"source": "APP.ITEMS", "engine": engine}])
    run(replica, "CREATE TABLE items (id NUMBER(9) PRIMARY KEY, n NUMBER(9), a VARCHAR2(9), b VARCHAR2(9), doc CLOB)")
    left = run_before_lookups(replica, *rounds)

    run(replica, "INSERT INTO items VALUES (1, 2, 'first', 'second', 'text')")
    assert replica.status("items").state == "live"
    replica.sync()

    assert not left
    every_version = replica.query(f"SELECT DISTINCT {', '.join(values)}, doc FROM {{db}}.items")
    assert every_version == [(*values.values(), "text")]
