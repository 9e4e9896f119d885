"""The config's `target`."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator

from redoline.core.config.base import AnyCase, ClickHouseUrl, ListOf, Text
from redoline.core.config.login import ClickHouseLogin


class TargetConfig(ClickHouseLogin):
    """The ClickHouse server or cluster that holds the copies."""

    url: ListOf[ClickHouseUrl] = Field(
        min_length=1,
        description="ClickHouse's HTTP address, or a list of a cluster's hosts, of which the first to answer is used.",
    )
    database: Text = Field(default="default", description="The database for the copies. It is created if need be.")
    cluster: Text | None = Field(
        default=None,
        description="The cluster's name in `system.clusters`, for replicated tables that are made ON CLUSTER.",
    )
    keeper_path: Text = Field(
        default="/clickhouse/tables/{uuid}/{shard}",
        description="Where Keeper holds each table that is made ON CLUSTER.",
    )
    quorum: int | None = Field(
        default=None,
        ge=1,
        description="How many replicas must have a row before the checkpoint moves; by default, most of them.",
    )
    view_security: Annotated[Literal["definer", "invoker"], AnyCase] | None = Field(
        default=None,
        description="[Whose rights the views read with](clickhouse.md#readers): those of `user`, or their reader's. "
        "By default new views have `definer`, and existing ones keep what they have.",
    )
    wake_seconds: float | None = Field(
        default=None,
        ge=0,
        description="How long to wait for an idle service to wake; by default 180 for ClickHouse Cloud, and else 0.",
    )

    @field_validator("keeper_path")
    @classmethod
    def _survives_a_swap(cls, path: str) -> str:
        if "{uuid}" not in path or "{shard}" not in path or "{table}" in path:
            raise ValueError("must hold {uuid} and {shard}, and not {table}, as a reload swaps the names of two tables")
        return path

    def of_one_host(self, url: str) -> Self:
        return self.model_copy(update={"url": (url,)})
