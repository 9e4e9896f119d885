"""A window leaves behind only the tables that a long transaction can have changed."""

from types import SimpleNamespace

import numpy as np
import pytest

from redoline.core.position import shared_start
from redoline.sources.oracle.database import read_head, starting_position
from redoline.sources.oracle.logminer import table_locks
from redoline.sources.oracle.logminer.passes import Bounds
from redoline.sources.oracle.logminer.window import Subject, Window
from redoline.sources.oracle.logs import logs_between
from redoline.sources.oracle.mining import LogMiner
from tests.healing.support import SWITCH
from tests.healing.test_whole_transactions import PURGE_ARCHIVE, deny_the_locks


class Capture:
    """Follows the tables a, b and c, each from a position of its own."""

    def __init__(self, replica, session):
        self._replica, self.session = replica, session
        plans = replica.pipeline.state.plans(replica.pipeline.state.routes()).values()
        self.tables = {it.target.route.name: it.target.in_oracle for it in plans}
        self.positions = dict.fromkeys(self.tables, starting_position(session)[1])

    def mine(self, names="abc", *, may_defer=True):
        """Mine up to a fresh log switch. Return the deferred tables, and the ids that each table was given."""
        self._replica.commit(SWITCH, "BEGIN sandbox.heartbeat; END;")
        session, config, tables = self.session, self._replica.pipeline.config.capture, [self.tables[it] for it in names]
        head, start = read_head(session, archived_only=False), shared_start([self.positions[it] for it in names])
        start = table_locks.TableLocks().look(session, start, set(head.open_transactions), tables)
        first_scn = logs_between(session, head.identity.incarnation, start.read_after, head.written_scn)[0].first_scn
        bounds = Bounds(
            start, head.written_scn, first_scn, head.open_transactions, same_logs_scn=first_scn, may_defer=may_defer
        )
        miner = LogMiner(session, head.identity, tables, config, postponed=bounds.postponed, resumed=bounds.resumed)
        subjects = [Subject(self.tables[it], self.positions[it].scn) for it in names]
        with Window(subjects, "+00:00", config) as window:
            position, ids = window.mine(miner, bounds), {}
            for table, batch in window.changes():
                rows = batch.images.after(np.arange(len(batch.events)), ["ID"])
                ids[names[table]] = sorted([*ids.get(names[table], []), *rows["ID"].to_pylist()])
        assert (window.refused, window.unattributed) == ({}, {})
        deferred = {names[it] for it in window.deferred}
        self.positions |= {name: position for name in names if name not in deferred}
        self.commit_scns = set(window.commits.scn.tolist())
        return deferred, ids


@pytest.fixture
def capture(replica):
    replica.commit(*(f"CREATE TABLE {name} (id NUMBER(9) PRIMARY KEY)" for name in "abc"))
    replica.sync()
    with replica.pipeline.oracle("capture") as session:
        yield Capture(replica, session)


@pytest.fixture
def slow(replica, capture):
    """An open transaction that has changed table a."""
    session = replica.oracle.session()
    session.execute("INSERT INTO a VALUES (1)")
    return session


def test_only_the_table_of_a_long_transaction_waits_for_it(replica, capture, slow):
    capture.mine()
    slow.commit()
    replica.commit("INSERT INTO a VALUES (2)", "INSERT INTO b VALUES (3)")

    assert capture.mine() == ({"a"}, {"b": [3]})
    assert capture.mine("a", may_defer=False) == (set(), {"a": [1, 2]})


def test_a_deferred_commit_is_still_listed_for_the_check_on_late_commits(capture, slow):
    capture.mine()
    slow.commit()
    before = dict(capture.positions)
    capture.mine(may_defer=False)
    capture.positions, whole = before, capture.commit_scns

    assert capture.mine()[0] == {"a"}
    assert set() < whole <= capture.commit_scns


def test_a_table_that_is_changed_after_the_last_look_at_the_locks_is_deferred_too(replica, capture, slow):
    capture.mine()
    slow.execute("INSERT INTO b VALUES (2)")
    deny_the_locks(replica)
    capture.mine()  # which does not fetch the transaction's rows
    slow.commit()

    assert capture.mine() == ({"a", "b"}, {})
    assert capture.mine("ab", may_defer=False) == (set(), {"a": [1], "b": [2]})


def test_the_other_tables_do_not_need_the_first_logs_of_a_long_transaction(replica, capture, slow):
    for _ in range(5):
        capture.mine()
    replica.commit(PURGE_ARCHIVE, "INSERT INTO b VALUES (2)")
    slow.commit()

    assert capture.mine() == ({"a"}, {"b": [2]})


def test_a_transaction_on_every_table_is_mined_again_at_once(capture, slow):
    capture.mine()
    slow.execute("INSERT INTO b VALUES (2)")
    slow.commit()

    assert capture.mine("ab") == (set(), {"a": [1], "b": [2]})


@pytest.mark.parametrize("doubt", ["no grant", "locks disabled", "too many tables"])
def test_nothing_is_deferred_while_the_locks_are_in_doubt(replica, capture, slow, monkeypatch, doubt):
    if doubt == "no grant":
        deny_the_locks(replica)
    elif doubt == "locks disabled":
        monkeypatch.setattr(table_locks, "_have_locks_enabled", lambda *_: False)
    elif doubt == "too many tables":
        monkeypatch.setattr(table_locks, "_MOST_LOCKED_TABLES", 1)
    slow.execute("INSERT INTO b VALUES (2)")
    capture.mine()
    slow.commit()

    assert capture.mine() == (set(), {"a": [1], "b": [2]})


def test_a_detached_branch_shows_no_locks_and_so_clears_no_table(replica, capture, slow):
    slow.execute("CALL sandbox.prepare()")
    capture.mine()
    pending = capture.session.value("SELECT xidusn || '.' || xidslot || '.' || xidsqn FROM gv$transaction")
    replica.app.execute(f"COMMIT FORCE '{pending}'")

    assert capture.mine() == (set(), {"a": [1]})


def test_the_locks_on_other_tables_do_not_clear_a_table_that_joins_later(capture, slow):
    slow.execute("INSERT INTO b VALUES (2)")
    capture.mine("ac")
    slow.commit()

    assert capture.mine() == (set(), {"a": [1], "b": [2]})


@pytest.mark.parametrize(("first", "second"), [("c", "ab"), ("ab", "c")])
def test_what_two_passes_saw_of_the_locks_is_combined(capture, slow, first, second):
    capture.mine(first)
    capture.mine(second)
    slow.commit()

    assert capture.mine() == ({"a"}, {})
    assert capture.mine("a", may_defer=False) == (set(), {"a": [1]})


def test_a_transaction_that_commits_while_its_locks_are_read_clears_no_table(replica, capture, slow):
    """Oracle's views have no read consistency, so the query can list it as open and miss its locks."""
    session, before = capture.session, capture.positions["a"]
    open_now = set(read_head(session, archived_only=False).open_transactions)

    def rows(sql):
        found = session.rows(sql)
        if "locked_object" not in sql:
            return found
        slow.commit()
        return [(*it[:-1], None) for it in found]

    racing = SimpleNamespace(rows=rows, current_scn=session.current_scn)

    assert open_now
    assert table_locks.TableLocks().look(racing, before, open_now, capture.tables.values()) == before
