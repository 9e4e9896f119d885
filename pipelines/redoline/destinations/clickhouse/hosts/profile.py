"""Overrides the settings in a user's profile that would make a statement give wrong results without failing."""

from clickhouse_connect.driver import Client as Driver

from redoline.core.errors import ClickHouseError

_SETTING_IS_FIXED = 452
_LIMITED = ("read", "result", "timeout", "set", "join", "sort", "group_by", "distinct", "transfer")

# Sent with every statement, since a profile can change while the writer runs.
PINNED = {
    # At `break` or `any`, a statement that meets a limit does a part of its work and succeeds.
    **{f"{it}_overflow_mode": "throw" for it in _LIMITED},
    **dict.fromkeys(("limit", "offset", "use_query_cache"), "0"),
    # Our statements write FINAL where they need it, and need it to work across partitions.
    **dict.fromkeys(("final", "do_not_merge_across_partitions_select_final"), "0"),
    **dict.fromkeys(("aggregate_functions_null_for_empty", "data_type_default_nullable"), "0"),
}


def require_all_settings(driver: Driver, user: str) -> None:
    """A profile's `limit` also cuts the list from which the driver learns which settings can be sent."""
    if int(driver.raw_query("SELECT uniqExact(name) FROM system.settings")) > len(driver.server_settings):
        raise ClickHouseError(
            _SETTING_IS_FIXED,
            f"ClickHouse shows {user} only a part of `system.settings`, so other results would be cut short too.",
            remedy="Take `limit` out of the user's profile.",
        )


def fixed_setting(user: str, name: str) -> ClickHouseError:
    return ClickHouseError(
        _SETTING_IS_FIXED,
        f"ClickHouse does not let {user} set {name}, which an exact copy needs.",
        remedy="Take that setting or its constraint out of the user's profile, which must also have readonly = 0.",
    )
