"""Failures that strike between, and in the middle of, the product's writes."""

from redoline.destinations.clickhouse.client import Client
from tests.support.replica import MemoryStorage


class Killed(BaseException):
    """The process is gone: no retry runs, and only what was stored is left."""


class Faults:
    """Strikes at the point that its fuse counts down to. A kill then stops the other threads too."""

    def __init__(self):
        self.arm(0, None)

    def arm(self, points, error):
        self._fuse, self._error = points, error
        self.has_struck = False

    @property
    def strikes_next(self):
        return self._fuse == 1

    def point(self):
        self._fuse -= 1
        if self._fuse == 0 or (self.has_struck and isinstance(self._error, Killed)):
            self.has_struck = True
            raise self._error


class FaultyStorage(MemoryStorage):
    def __init__(self, faults, records=()):
        super().__init__(records)
        self._faults = faults

    def set(self, key, text):
        self._faults.point()
        super().set(key, text)
        self._faults.point()


class FaultyClient(Client):
    """A fault can leave none, some or all of an insert stored."""

    def __init__(self, config, faults):
        super().__init__(config)
        self._faults = faults

    def execute(self, sql, *arguments, **options):
        self._faults.point()
        if sql.startswith("INSERT"):
            if self._faults.strikes_next:
                insert, _, select = sql.partition(") SELECT ")
                super().execute(f"{insert}) SELECT * FROM (SELECT {select}) LIMIT 2", *arguments, **options)
            self._faults.point()
        super().execute(sql, *arguments, **options)
        self._faults.point()

    def insert(self, table, batches, *how):
        self._faults.point()
        if self._faults.strikes_next:
            super().insert(table, [batches[-1].slice(len(batches[-1]) // 2)], *how)
        self._faults.point()
        super().insert(table, batches, *how)
        self._faults.point()
