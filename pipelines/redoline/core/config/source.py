"""The config's `source`."""

from typing import Annotated, Literal

from pydantic import Field

from redoline.core.config.base import AnyCase, TimeZone, Week
from redoline.core.config.connect_string import OracleDsn
from redoline.core.config.login import OracleLogin


class SourceConfig(OracleLogin):
    """The Oracle database, and the limits on Redoline's use of it."""

    pdb: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_$#]*$")] | None = Field(
        default=None, description="The pluggable database that has the tables, if `dsn` leads to the root container."
    )
    mine_from: Annotated[Literal["auto", "root", "pdb"], AnyCase] = Field(
        default="auto",
        description="Where a pluggable database is mined; `auto` is the root for a common user with SET CONTAINER.",
    )
    standby_dsn: OracleDsn | None = Field(
        default=None, description="A physical standby that loads and comparisons read from, with the same login."
    )
    standby_wait_seconds: float = Field(
        default=60, ge=0, description="How long each try at a read waits for a standby that lags behind it."
    )
    fetch_size: int = Field(
        default=10_000,
        ge=1,
        le=1_000_000,
        description="Rows in each pull. Lowered for long redo statements, and for rows that could pass 1 GiB.",
    )
    max_sessions: int = Field(
        default=4,
        ge=2,
        le=256,
        description="Most sessions on Oracle at once, over all processes. At least 2: one is kept for the writer.",
    )
    time_zone: TimeZone | None = Field(
        default=None,
        description="The database host's zone, such as `Europe/Berlin`. By default Oracle is asked, which usually"
        " knows only today's offset and so misdates commits from before a clock change.",
    )
    rows_per_second: int | None = Field(
        default=None,
        ge=1,
        description="[A limit](verify.md#sparing-oracle) on loads and comparisons. CDC is never limited.",
    )
    heavy_hours: Week = Field(
        default=(), description="The only hours for loads and comparisons, such as `22:00-06:00 Europe/Berlin`."
    )
