"""Columns that are listed, left out, renamed, blanked or hashed."""

import hashlib
import logging
import tempfile
from contextlib import closing

import pyarrow as pa
import pytest
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from redoline.core.errors import ConfigError
from redoline.core.hashing import Hasher
from redoline.core.spool import Spool
from redoline.destinations.clickhouse.client import Client
from tests.values.support import (
    KEY_ONLY_LOGGING,
    assert_copies,
    assert_counts_agree,
    copy,
    on_each_engine,
    problem_of,
)

SECRET = "correct horse battery staple"


def cmac(value, secret=SECRET):
    mac = CMAC(AES(hashlib.sha256(secret.encode()).digest()))
    mac.update(value.encode() if isinstance(value, str) else value)
    return mac.finalize().hex()


@given(st.lists(st.none() | st.binary(max_size=50) | st.sampled_from([bytes(16), bytes(32)])), st.integers(0, 2))
def test_a_hash_is_aes_cmac(values, start):
    hashes = Hasher(SecretStr(SECRET))(pa.array(values, pa.binary())[start:])

    assert hashes.to_pylist() == [None if it is None else cmac(it) for it in values[start:]]


def test_columns_are_listed_left_out_renamed_and_blanked(replica):
    replica.commit(
        "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, a CHAR(1), b NUMBER NOT NULL, c DATE, d CHAR(1))",
        "INSERT INTO t VALUES (1, 'a', 1E99, SYSDATE, 'd')",
    )
    columns = {"id": {"name": "Row `no`"}, "A": {"name": "b"}, "B": {"name": "a", "mask": "blank"}}
    shape = {"include_columns": ["id", "a", "b", "c"], "exclude_columns": ["C"], "columns": columns}
    replica.configure(tables=on_each_engine(["coalescing", "append"], **shape, order_by=["Row `no`"], on_unfit="clamp"))
    replica.sync()

    replica.commit("INSERT INTO t VALUES (2, 'x', 5, SYSDATE, 'd')", "UPDATE t SET id = 3, d = 'e' WHERE id = 1")

    assert_copies(replica, expected=[(2, "x", None), (3, "a", None)])
    assert [it[0] for it in replica.client.rows(f"DESCRIBE {replica.database}.append_current")] == [
        "Row `no`",
        "b",
        "a",
    ]


def test_a_mask_goes_to_the_column_named_and_not_to_one_that_differs_in_case(replica):
    replica.commit('CREATE TABLE t (id NUMBER(9) PRIMARY KEY, mail CHAR(4), "Mail" CHAR(4))')
    replica.commit("INSERT INTO t VALUES (1, 'open', 'mine')")

    copy(replica, columns={"Mail": {"mask": "blank"}})

    assert replica.rows("t") == [(1, "open", None)]


def test_a_hash_is_the_same_by_load_redo_and_lookup_and_can_be_the_key(replica):
    values = {
        "VARCHAR2(40)": ("'é''s longer than one block'", "é's longer than one block"),
        "NUMBER": ("-.50", "-0.5"),
        "NUMBER(9,2)": ("1000", "1000"),
        "DATE": ("DATE '2026-01-02'", "2026-01-02 00:00:00"),
        "TIMESTAMP(6) WITH TIME ZONE": ("TIMESTAMP '2026-01-02 03:00:00.5 +01:00'", "2026-01-02 02:00:00.5"),
        "RAW(2)": ("HEXTORAW('00ff')", b"\0\xff"),
        "BINARY_DOUBLE": ("0.1", "0.1"),
    }
    literals, texts = zip(*values.values(), strict=True)
    names = [f"c{at}" for at in range(len(values))]
    declared = ", ".join(map(" ".join, zip(names, values, strict=True)))
    replica.commit(f"CREATE TABLE t (id NUMBER(9) PRIMARY KEY, {declared}, absent CHAR(1))")
    columns = {name: {"mask": "hash"} for name in ("id", *names, "absent")}
    replica.configure(hash_secret=SECRET, tables=on_each_engine(["replacing", "append"], columns=columns))

    def insert(id):
        replica.commit(f"INSERT INTO t VALUES ({id}, {', '.join(literals)}, NULL)")

    def assert_hashed(*ids):
        assert_copies(replica, expected=[(cmac(str(id)), *map(cmac, texts), None) for id in ids])

    insert(1)
    assert_hashed(1)
    insert(2)
    assert_hashed(1, 2)
    replica.commit(*KEY_ONLY_LOGGING, "UPDATE t SET id = id + 1")
    assert_hashed(2, 3)
    assert_counts_agree(replica, 2)


def test_another_secret_pauses_the_table_until_it_is_reloaded(replica):
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, a CHAR(1))", "INSERT INTO t VALUES (1, 'a')")
    with pytest.raises(ConfigError, match="no `hash_secret`"):
        copy(replica, columns={"a": {"mask": "hash"}})
    replica.configure(hash_secret=SECRET)
    replica.sync()

    replica.configure(hash_secret=SECRET[::-1])
    replica.commit("INSERT INTO t VALUES (2, 'a')")

    assert "another `hash_secret`" in problem_of(replica)
    assert replica.rows("t") == [(1, cmac("a"))]
    replica.reload("t")
    assert replica.rows("t") == [(id, cmac("a", SECRET[::-1])) for id in (1, 2)]


@pytest.mark.parametrize("logging_level", [(), KEY_ONLY_LOGGING], ids=["all", "key only"])
def test_hidden_values_and_the_secret_reach_nothing_but_oracle(replica, monkeypatch, caplog, logging_level):
    """Each target meets an unfit value, in a row whose other values are hidden."""
    sent, insert = [], Client.insert
    replica.clickhouse.around_query = lambda sql, run: (sent.append(sql), run())
    monkeypatch.setattr(
        Client, "insert", lambda *it: (sent.extend(str(rows.to_pylist()) for rows in it[2]), insert(*it))
    )
    caplog.set_level(logging.DEBUG)
    replica.commit(
        *logging_level,
        "CREATE TABLE t (id VARCHAR2(20) PRIMARY KEY, blanked VARCHAR2(20), dropped VARCHAR2(20), born DATE, v NUMBER)",
        "INSERT INTO t VALUES ('HIDDEN-1', 'HIDDEN-2', 'HIDDEN-3', TO_DATE('-4321-01-01', 'SYYYY-MM-DD'), 1)",
    )
    columns = {"id": {"mask": "hash"}, "blanked": {"mask": "blank"}, "born": {"mask": "hash"}}
    entry = {"source": "APP.T", "columns": columns, "exclude_columns": ["dropped"]}
    replica.configure(
        hash_secret=SECRET,
        capture={"spill_after": 0},
        tables=[
            entry | {"engine": "append", "before_images": True},
            entry | {"target": "aside", "on_unfit": "set_aside", "filter": "dropped IS NOT NULL"},
            entry | {"target": "by_key", "key": ["blanked"], "columns": columns | {"blanked": {"mask": "hash"}}},
        ][: 2 if logging_level else 3],
    )
    replica.sync()

    replica.commit("UPDATE t SET id = 'HIDDEN-4'", "INSERT INTO t VALUES ('HIDDEN-5', 'HIDDEN-2', 'HIDDEN-6', NULL, 2)")
    if not logging_level:
        assert "two rows have the same key" in problem_of(replica, "by_key")
    replica.commit("UPDATE t SET v = 1E60")
    assert "column V" in problem_of(replica)

    assert len(replica.query("SELECT key FROM {db}.aside_exceptions")) == 2
    everything = "\n".join([*sent, caplog.text, *replica.storage.values()])
    assert cmac("HIDDEN-4") in everything
    assert [
        it for it in ("HIDDEN", "-4321-01", SECRET, hashlib.sha256(SECRET.encode()).hexdigest()) if it in everything
    ] == []


def test_a_spill_file_holds_no_value_in_the_clear(tmp_path, monkeypatch):
    files, temporary_file = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **it: files.append(temporary_file(**it)) or files[-1])
    # Compression would leave this as it is.
    rows = pa.record_batch({"literals": ["4929-1837-5560-7214"]})

    with closing(Spool(0, tmp_path)) as spool:
        spool.append(rows)
        assert list(spool.read()) == list(spool.read()) == [rows]
        files[0].seek(0)
        stored = files[0].read()

    assert len(stored) > rows.nbytes
    assert b"4929-1837" not in stored
    assert list(tmp_path.iterdir()) == []
