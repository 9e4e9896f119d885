"""The JSON Schema and the reference, which both come from the models."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from dagster_redoline.config_schema import schema_text, write_config
from redoline.core.config.file import read_config
from redoline.core.config.sections import Config
from redoline.core.errors import ConfigError
from redoline.destinations.clickhouse.engines import check_entry
from tests.model.reference import PAGE, renewed_page

ROOT = Path(__file__).parents[2]
LEAST = {
    "source": {"dsn": "db:1521/PDB", "user": "cdc", "password": "secret"},
    "target": {"url": "http://127.0.0.1:8123"},
    "tables": ["HR.%"],
}
SCHEMA = Draft202012Validator(json.loads(schema_text()))


def with_the_rest(text):
    given = yaml.safe_load(text)
    return LEAST | {key: LEAST[key] | it if key in ("source", "target") else it for key, it in given.items()}


def verdicts(tmp_path, config):
    """Return whether the reader takes it, and whether an editor does."""
    (path := tmp_path / "redoline.yaml").write_text(yaml.safe_dump(config).replace(" null\n", "\n"))
    try:
        read_config(path, check_entry)
    except ConfigError:
        return False, SCHEMA.is_valid(config)
    return True, SCHEMA.is_valid(config)


@pytest.mark.parametrize(
    "text",
    [
        "tables: hr.employees",
        """tables: ['"HR"."Emp"', PDB.HR.%, {source: HR.JOBS, engine: Merge, deletes: mutation, order_by: id}]""",
        "tables: [{source: HR.JOBS, settings: {index_granularity: 4096}, columns: {pay: {mask: blank}}}]",
        "source: {password: 1234, fetch_size: '${NUMBER}', max_sessions: '8', heavy_hours: 22:00-06:00 UTC}",
        "start: {load: no, time: '2027-01-31 09:00:00+01:00'}",
        "upload: {size: 1.5 MiB, interval_seconds: 0.5}\ncapture: {window_size: 1000000, spill_after: '${NUMBER}'}",
        "exclude:\nhealth: {skip: lag}\nverify:",
        "exports: [{name: a, table: HR.JOBS, to: a.csv}, {name: b, to: b, tables: [HR.A, {query: SELECT 1}]}]",
    ],
)
def test_the_schema_takes_what_the_reader_takes(tmp_path, monkeypatch, text):
    monkeypatch.setenv("NUMBER", "5000")
    assert verdicts(tmp_path, with_the_rest(text)) == (True, True)


@pytest.mark.parametrize(
    "text",
    [
        "tabels: []",
        "tables: [{target: jobs}]",
        "tables: [{source: HR.JOBS, engine: replace}]",
        "tables: [{source: HR.JOBS, columns: {pay: {maks: blank}}}]",
        "source: {max_sessions: 1}",
        "source: {fetch_size: many}",
        "upload: {size: large}",
        "start: {load: perhaps}",
        "exports: [{name: a, table: HR.JOBS}]",
    ],
)
def test_the_schema_refuses_what_the_reader_refuses(tmp_path, text):
    assert verdicts(tmp_path, with_the_rest(text)) == (False, False)


def test_the_schema_takes_every_config_in_the_docs():
    pages = [it.read_text("utf-8") for it in ROOT.glob("docs/*.md")]
    blocks = [yaml.safe_load(block) for page in pages for block in re.findall(r"(?s)```yaml\n(.*?)```", page)]
    configs = [it for it in blocks if isinstance(it, dict) and it.keys() <= Config.model_fields.keys()]
    assert len(configs) > 5
    for config in configs:
        SCHEMA.validate(with_the_rest(yaml.safe_dump(config)))


def test_init_points_editors_to_a_schema_that_takes_the_config_with_all_its_hints(tmp_path):
    write_config(path := tmp_path / "sales.yaml")

    first, text = path.read_text().split("\n", 1)
    schema = json.loads((tmp_path / first.removeprefix("# yaml-language-server: $schema=")).read_text())
    Draft202012Validator.check_schema(schema)
    hinted = yaml.safe_load(re.sub(r"(?m)^( *)# (?= *(- |\w+:))", r"\1", text))
    assert "health" in hinted
    Draft202012Validator(schema).validate(hinted)


def test_the_reference_is_up_to_date():
    assert PAGE.read_text("utf-8") == renewed_page(), "Run: uv run python -m tests.model.reference"
