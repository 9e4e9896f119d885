"""A reader of `<target>_changes`, which asks only for what lies above the highest sequence number that it has seen."""

from collections import Counter

from redoline.destinations.clickhouse.client import TableRef


class FeedReader:
    def __init__(self, replica, target, key=lambda row: row[0]):
        self._replica, self._view, self._key = replica, TableRef(replica.database, f"{target}_changes"), key
        self._rows, self._highest = {}, 0

    def read(self):
        """Return the new changes in their order, each as the row and whether it is deleted."""
        new = f"SELECT * EXCEPT _commit_time FROM {self._view.sql} WHERE _sequence > {self._highest}"
        changes = sorted(self._replica.fetch(new), key=lambda it: it[-1])
        for *row, is_deleted, self._highest in changes:
            self._rows[self._key(row)] = None if is_deleted else tuple(row)
        return [(tuple(row), bool(is_deleted)) for *row, is_deleted, _ in changes]

    @property
    def rows(self):
        return Counter(filter(None, self._rows.values()))
