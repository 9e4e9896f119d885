"""Runs an asset of the user's when a table that it depends on has changed."""

import json

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.naming import DATA_VERSION_TAG, SENSOR_TAG


def on_change(asset: dg.AssetsDefinition, *, minimum_interval_seconds: int = 30) -> dg.SensorDefinition:
    """Return a sensor that materializes the asset whenever one of its `deps` has new data.

    `AutomationCondition.eager()` would wait for ever, since a table that is followed is always in progress.

        @dg.asset(deps=[dg.AssetKey(["sales", "sales", "orders"])])
        def revenue() -> None: ...

        revenue_sensor = on_change(revenue)
    """
    name = f"{asset.node_def.name}_on_change"
    upstream = sorted(set(asset.dependency_keys) - asset.keys)
    if not upstream or asset.partitions_def:
        raise dg.DagsterInvalidDefinitionError(
            f"on_change needs {asset.node_def.name} to have deps, and no partitions."
        )

    @dg.sensor(
        name=name,
        description="Runs the asset when a table that it depends on has changed.",
        target=dg.AssetSelection.assets(*asset.keys),
        minimum_interval_seconds=minimum_interval_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        versions = {"/".join(key.path): _version(context.instance, key) for key in upstream}
        if missing := [key for key, version in versions.items() if not version]:
            return dg.SensorResult(skip_reason=f"{missing[0]} has not been materialized yet.")
        if (cursor := json.dumps(versions)) == context.cursor:
            return dg.SensorResult(skip_reason="Nothing has changed.")
        earlier = context.instance.get_run_records(dg.RunsFilter(tags={SENSOR_TAG: name}), limit=1)
        if earlier and not earlier[0].dagster_run.is_finished:
            return dg.SensorResult(skip_reason="The run before is still under way.")
        return dg.SensorResult([dg.RunRequest()], cursor=cursor)

    return sensor


def _version(instance: dg.DagsterInstance, key: dg.AssetKey) -> str | None:
    """Use the last materialization of any partition, since Dagster would see each new day's first as a change."""
    last = instance.get_latest_materialization_event(key)
    if not last:
        return None
    return internals.materialization_tags(last).get(DATA_VERSION_TAG) or str(last.timestamp)
