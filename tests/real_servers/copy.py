"""A pipeline of one test's own: its config, its ClickHouse database and its commands."""

import itertools
from collections import Counter
from datetime import datetime
from pathlib import Path

import yaml
from pydantic import BaseModel, SecretStr

from redoline.core.config.base import as_list
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.connecting import connect
from tests.support.processes import redoline

# They would keep a test waiting.
_LEFT_OUT = {"heavy_hours", "rows_per_second"}


class Copy:
    def __init__(self, config, schema, folder, set_variable):
        self.folder, self._schema, self._target = folder, schema, config.target
        self.database = "redoline_test_" + schema.prefix.lower().split("_")[1]
        self._set_variable, self._numbers = set_variable, itertools.count()
        self._ends = {"source": self._as_written(config.source), "target": self._as_written(config.target)}
        self._ends["target"]["database"] = self.database
        self.clickhouse = connect(as_list(config.target.url)[0], config.target, config.target.password)

    def close(self):
        self.clickhouse.close()
        with Client(self._target) as client:
            client.drop_database(self.database)

    def configure(self, *entries, **sections):
        """An entry is a table's name, or a mapping with that as its `source`."""
        entries = [{"source": it} if isinstance(it, str) else it for it in entries]
        tables = [it | {"source": f"{self._schema.owner}.{it['source']}"} for it in entries]
        config = {"name": self.database, **self._ends, "tables": tables, **sections}
        (self.folder / "redoline.yaml").write_text(yaml.safe_dump(config))

    @property
    def options(self):
        return "-c", self.folder / "redoline.yaml"

    def run(self, *arguments, status=0):
        result = redoline(*arguments, *self.options, cwd=self.folder)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    def rows(self, target, columns="*", view="_current"):
        rows = self.clickhouse.query(f"SELECT {columns} FROM {self.database}.{target.lower()}{view}").result_rows
        return Counter(tuple(it.replace(tzinfo=None) if isinstance(it, datetime) else it for it in row) for row in rows)

    def assert_equal(self, table, target=None):
        assert self.rows(target or table) == Counter(self._schema.rows(f"SELECT * FROM {table}"))

    def _as_written(self, value):
        """Paths come out whole, and secrets go by the environment, so that none is written to disk."""
        match value:
            case BaseModel():
                return {key: self._as_written(getattr(value, key)) for key in value.model_fields_set - _LEFT_OUT}
            case dict():
                return {key: self._as_written(it) for key, it in value.items()}
            case tuple():
                return [self._as_written(it) for it in value]
            case SecretStr():
                self._set_variable(name := f"REDOLINE_TEST_SECRET_{next(self._numbers)}", value.get_secret_value())
                return f"${{{name}}}"
            case str() | Path():
                return str(value).replace("${", "$${")
        return value
