"""Names and values that look like SQL, markup or formulas stay text, on every route and engine."""

import csv
import re

import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from dagster_redoline.definitions import build_definitions
from dagster_redoline.health.figures import schema_of
from dagster_redoline.loading import notice
from redoline.core.names import TableName
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.discovery.manifest import discover
from redoline.files.reading import ImportOptions
from redoline.operations.health.metrics import Metrics
from redoline.operations.transfers.importing import import_files
from tests.ddl.checks import rarer
from tests.export.support import Store
from tests.routes.support import archive, current_scn, rebuild_all

TABLE = "../x'); DROP `t` {a:Int8}%s\\"
KEY, GROUP, AMOUNT = "it's `id`?", "=*[a](b)* <b>\\", "{n:UInt8} %(n)s --"
VALUES = [
    "'); DROP TABLE t; --",
    '=cmd|"x"!A1',
    "\\N",
    "a\nb\t\\",
    "{p:String} %s $1 :1",
    "\x1b[31m<img src=x>",
    "NULL",
]
ENGINE_LISTS = [pytest.param(["replacing", "aggregating"], id="two"), *(rarer([it]) for it in ENGINES)]
SOURCE = TableName("APP", TABLE)


class Odd:
    def __init__(self, replica):
        self.replica, self.rows = replica, {}
        replica.commit(
            f'CREATE TABLE "{TABLE}" ("{KEY}" VARCHAR2(40) PRIMARY KEY, "{GROUP}" VARCHAR2(40), "{AMOUNT}" NUMBER(9))'
        )
        self.insert(VALUES[:4])

    def configure(self, engines, **options):
        rollup = {"group_by": [GROUP], "sum": [AMOUNT]}
        entry = {"source": str(SOURCE), **options}
        self.replica.configure(
            upload={"inserts_per_second": 100_000},
            tables=[
                entry | {"engine": it, "target": f"{it} {{table}}"} | (rollup if "sum" in ENGINES[it].options else {})
                for it in engines
            ],
        )

    def insert(self, values):
        self.replica.app.executemany(f'INSERT INTO "{TABLE}" VALUES (:1, :2, 1)', [(it, it) for it in values])
        self.replica.app.commit()
        self.rows |= {it: it for it in values}

    def change(self):
        self.insert(VALUES[4:])
        self.replica.app.executemany(f'DELETE FROM "{TABLE}" WHERE "{KEY}" = :1', [(VALUES[0],)])
        self.replica.app.executemany(
            f'UPDATE "{TABLE}" SET "{GROUP}" = :1 WHERE "{KEY}" = :2', [(VALUES[0], VALUES[3])]
        )
        self.replica.app.commit()
        self.rows[VALUES[3]] = self.rows.pop(VALUES[0])

    def assert_copied(self):
        routes = self.replica.pipeline.state.all_routes()
        assert routes
        for route in routes:
            whole = [(group, 1) if route.group_by else (key, group, 1) for key, group in self.rows.items()]
            found = [row[:2] if route.group_by else row for row in self.replica.rows(f"{route.engine} {TABLE}")]
            assert sorted(found) == sorted(whole), route.engine


@pytest.fixture
def odd(replica):
    return Odd(replica)


@pytest.mark.parametrize("engines", ENGINE_LISTS, ids=str)
def test_through_the_load_the_redo_the_archive_and_a_repair(replica, odd, engines):
    replica.configure(archive={"path": "archive"})
    odd.configure(engines)
    replica.sync()
    archive(replica)
    odd.change()
    replica.sync()
    odd.assert_copied()

    replica.client.execute(f"DROP DATABASE {replica.database} SYNC")
    rebuild_all(replica)
    odd.assert_copied()
    assert all(it.is_relative_to(replica.directory / "archive") for it in replica.directory.rglob("*.parquet"))
    replica.sync()
    for engine in engines:
        assert not replica.repair(f"{engine} {TABLE}").found.differences


@pytest.mark.parametrize("engines", ENGINE_LISTS, ids=str)
def test_through_polls(replica, odd, engines):
    odd.configure(engines, mode="poll", cursor="ORA_ROWSCN")
    replica.poll()
    odd.change()
    replica.poll()
    odd.assert_copied()


@pytest.mark.parametrize("engines", ENGINE_LISTS, ids=str)
def test_through_an_import(replica, odd, engines):
    odd.configure(engines)
    odd.change()
    with (path := replica.directory / "rows.csv").open("w", newline="") as file:
        rows = [(KEY, GROUP, AMOUNT), *((*it, 1) for it in odd.rows.items())]
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    for route in discover(replica.pipeline).routes:
        import_files(replica.pipeline, replica.sinks, route, [path], ImportOptions(null=""), current_scn(replica))
    replica.sync()
    odd.assert_copied()


def test_on_the_way_out_to_files_prometheus_and_dagster(replica, odd):
    odd.configure(["replacing"])
    replica.configure(exports=[{"name": "odd", "table": str(SOURCE), "to": f"{GROUP}.csv"}])
    odd.change()
    replica.sync()
    store, pipeline = Store(replica), replica.pipeline

    (parquet,) = store.export("out", table=str(SOURCE))
    assert parquet.path.parent == replica.directory / "out"
    assert {it[KEY]: it[GROUP] for it in pq.read_table(parquet.path).to_pylist()} == odd.rows

    for escapes in (False, True):
        (written,) = store.export("out.csv", table=str(SOURCE), escape_formulas=escapes)
        with written.path.open(newline="") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        texts = {KEY, GROUP, AMOUNT, "1", *odd.rows, *odd.rows.values()}
        assert cells == {f"'{it}" if escapes and it[0] == "=" else it for it in texts}
        assert bool(written.notices) == escapes

    families = text_string_to_metric_families(generate_latest(Metrics(pipeline.config, pipeline.state)).decode())
    assert {it.labels["source"] for one in families for it in one.samples if "source" in it.labels} == {str(SOURCE)}

    (plan,) = pipeline.state.plans(pipeline.state.routes()).values()
    columns = {it.name: it for it in plan.target.stored.columns}
    specs = build_definitions(pipeline.config, replica.path, pipeline.state.manifest()).resolve_all_asset_specs()
    described = [*specs, *notice("key", TABLE + GROUP).assets, *schema_of(dict.fromkeys(columns, "T"), columns).columns]
    html = "".join(MarkdownIt().render(it.description) for it in described)
    assert "&lt;b&gt;" in html
    assert set(re.findall(r"<(\w+)", html)) == {"p", "code"}
