"""Loads a pipeline's definitions in a code server, where an error from Oracle must not break the user's other ones."""

import os
from pathlib import Path
from weakref import WeakKeyDictionary

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.definitions import build_definitions
from dagster_redoline.naming import as_code
from dagster_redoline.resources import as_failure
from dagster_redoline.sensor import replication_sensor
from dagster_redoline.storage.instance import open_pipeline
from redoline.core.config.file import read_config
from redoline.core.errors import ConfigError, RedolineError
from redoline.destinations.clickhouse.engines import check_entry
from redoline.discovery.manifest import known_manifest
from redoline.operations.preflight import no_tables
from redoline.pipeline import Pipeline, log
from redoline.state.records import Manifest

# For each load of a code location, the config that has taken each name.
_NAMES: WeakKeyDictionary[object, dict[str, Path]] = WeakKeyDictionary()


def redoline_definitions(config_path: str | os.PathLike[str], *, notice_key: str | None = None) -> dg.Definitions:
    """Return the assets, checks, jobs, sensors and schedules of the pipeline that this config describes.

    They bring their own resources and set no default executor, so they merge with any others:

        defs = dg.Definitions.merge(my_definitions, redoline_definitions(Path(__file__).with_name("sales.yaml")))

    While no table is known, one asset says why. Its key is `notice_key`, or else `<name>_is_not_set_up`.
    """
    path = Path(config_path).expanduser().resolve()
    with as_failure():
        name = read_config(path, check_entry).name
        _claim(name, path)
    key = notice_key or f"{name}_is_not_set_up"
    # The cursors say which settings a renamed table keeps, masks too, so Oracle's list alone would not be safe.
    if not os.environ.get("DAGSTER_HOME"):
        return notice(key, "DAGSTER_HOME is not set. Set it to a folder that lasts.")
    with dg.DagsterInstance.get() as instance:
        try:
            pipeline = open_pipeline(instance, path)
            manifest, problem = _last_known(pipeline)
        except RedolineError as error:
            return notice(key, str(error))
    if manifest and (manifest.routes or manifest.polled):
        return build_definitions(pipeline.config, path, manifest)
    sensors = dg.Definitions(sensors=[replication_sensor(name, path, (), ())])
    return dg.Definitions.merge(notice(key, problem or no_tables(pipeline.config).problem), sensors)


def notice(key: str, problem: str) -> dg.Definitions:
    """Say why there is nothing to show, where the tables would be."""
    log.warning("Redoline shows no tables. %s", problem)
    description = f"No tables can be shown: {as_code(problem)} Then reload the definitions."
    return dg.Definitions(assets=[dg.AssetSpec(key, description=description)])


def _last_known(pipeline: Pipeline) -> tuple[Manifest | None, str | None]:
    try:
        return known_manifest(pipeline), None
    except RedolineError as error:
        if manifest := pipeline.state.manifest():
            log.warning("%s shows the tables that it last knew. %s", pipeline.config.name, error)
        return manifest, str(error)


def _claim(name: str, path: Path) -> None:
    if (other := _NAMES.setdefault(internals.current_definitions_load(), {}).setdefault(name, path)) != path:
        raise ConfigError(
            f"{other} and {path} are both named {name}, so they would share cursors, assets and jobs.",
            remedy="Give the one that has not run yet a `name` of its own.",
        )
