"""Readers of the change feeds in a history. Each reads after every step of the writer, and must miss nothing."""

from collections import Counter

from redoline.destinations.clickhouse.change_feed import feed_view
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.engines import ENGINES
from tests.support.feed_reader import FeedReader

SHARE_WITH_A_FEED = 0.3


class Feeds:
    def __init__(self, replica, random, kind):
        """Make this before the history's pipeline is taken. Without `random`, no table has a feed."""
        self._replica, self._readers = replica, {}
        self._is_keyless = "keyless" in kind
        for entry in replica.config["tables"] if random else ():
            if not ENGINES[entry["engine"]].keeps_stage and random.random() < SHARE_WITH_A_FEED:
                entry["change_feed"] = True
                key = (lambda row: row[-1]) if self._is_keyless else (lambda row: row[0])
                self._readers[entry["target"]] = FeedReader(replica, entry["target"], key)
        replica.configure()

    def read(self):
        for name, reader in self._readers.items():
            if self._replica.client.exists(TableRef(self._replica.database, f"{name}_changes")):
                reader.read()

    def judge(self, route):
        """Return whether the table has a feed, whose reader then has just the rows of `_current`."""
        if not (reader := self._readers.get(route.name)):
            return False
        reader.read()
        rows = Counter(it[:-1] if self._is_keyless else it for it in reader.rows.elements())
        current = Counter(self._replica.fetch(f"SELECT * FROM {{db}}.{route.view_name}"))
        assert rows == current, f"the reader of {feed_view(route)} differs"
        return True
