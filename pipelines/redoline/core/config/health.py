"""The config's `health` section."""

import re
from typing import Annotated, Literal, get_args

from pydantic import Field, SecretStr, field_validator

from redoline.core.config.base import ListOf, Section

SourceCheck = Literal["log_retention", "log_margin", "archive_destinations", "archive_space", "open_transaction"]
TableCheck = Literal["lag", "parts", "mutations"]
Check = Literal[SourceCheck, TableCheck]
Limit = Annotated[float, Field(ge=0, le=10**8)]

_WEB_ADDRESS = re.compile(r"https?://([\w-]+(\.[\w-]+)*|\[[\da-f:]+\])(:\d{1,5})?([/?][!-~]*)?", re.ASCII | re.I)


class HealthConfig(Section):
    """The thresholds of the health checks, and where their results are sent."""

    interval_seconds: int = Field(default=60, ge=1, le=3600, description="The time between evaluations.")
    idle_seconds: int = Field(
        default=600, ge=1, le=86_400, description="The time between the materializations of a table without changes."
    )
    skip: ListOf[Check] = Field(default=(), description="[Checks](health.md#checks) to leave out.")

    lag_warn_seconds: Limit = Field(default=60, description="`lag` warns above this.")
    lag_fail_seconds: Limit = Field(default=600, description="`lag` fails above this.")
    retention_warn_hours: Limit = Field(default=7 * 24, description="`log_retention` warns below this.")
    retention_fail_hours: Limit = Field(default=24, description="`log_retention` fails below this.")
    margin_warn_percent: Limit = Field(
        default=50, description="`log_margin` warns when this much of the retention is used up."
    )
    margin_fail_percent: Limit = Field(default=80, description="`log_margin` fails at this.")
    archive_warn_percent: Limit = Field(default=80, description="`archive_space` warns at this.")
    archive_fail_percent: Limit = Field(default=95, description="`archive_space` fails at this.")
    transaction_warn_minutes: Limit = Field(default=60, description="`open_transaction` warns at this age.")
    transaction_fail_minutes: Limit = Field(default=12 * 60, description="`open_transaction` fails at this age.")
    # By default ClickHouse slows inserts at 1,000 parts in a partition, and refuses them at 3,000.
    parts_warn: Limit = Field(default=300, description="`parts` warns at this many in a partition.")
    parts_fail: Limit = Field(default=1000, description="`parts` fails at this many.")
    mutation_warn_minutes: Limit = Field(default=10, description="`mutations` warns at this age.")
    mutation_fail_minutes: Limit = Field(default=60, description="`mutations` fails at this age.")

    webhook: SecretStr | None = Field(
        default=None,
        description="[A URL that receives alerts](health.md#webhook), best given as `${VARIABLE}`.",
    )
    metrics_host: str = Field(
        default="127.0.0.1", min_length=1, description="The address on which metrics are served, without a login."
    )
    metrics_port: int = Field(default=9464, ge=0, le=65_535, description="Their port. With 0, `up` serves none.")
    keep_days: float = Field(
        default=3, gt=0, le=36_500, description="How long [runs and events](health.md#pruning) are kept."
    )
    dedicated_home: bool = Field(
        default=False,
        description="`DAGSTER_HOME` holds only Redoline's pipelines, so [prune it all](health.md#pruning).",
    )

    @field_validator("webhook")
    @classmethod
    def _is_a_web_address(cls, url: SecretStr) -> SecretStr | None:
        if (text := url.get_secret_value()) and not _WEB_ADDRESS.fullmatch(text):
            raise ValueError("must be an address like https://hooks.example.com/path, with no login and no spaces")
        return url if text else None

    @property
    def source_checks(self) -> list[SourceCheck]:
        return [it for it in get_args(SourceCheck) if it not in self.skip]

    @property
    def table_checks(self) -> list[TableCheck]:
        return [it for it in get_args(TableCheck) if it not in self.skip]

    @property
    def valid_seconds(self) -> int:
        """How long the results of a health round count as current."""
        return 2 * self.interval_seconds + 60
