"""A pipeline as a component of a `dg` project."""

import re

import dagster as dg
from pydantic import BaseModel, Field

from dagster_redoline.config_schema import write_config

_CONFIG = "redoline.yaml"


class RedolineScaffolder(dg.Scaffolder[BaseModel]):
    """Writes a new component's `defs.yaml` and a commented config for `dg scaffold`."""

    def scaffold(self, request: dg.ScaffoldRequest[BaseModel]) -> None:
        dg.scaffold_component(request, {"config": _CONFIG})
        write_config(request.target_path / _CONFIG, re.sub(r"\W", "_", request.target_path.name, flags=re.ASCII))


@dg.scaffold_with(RedolineScaffolder)
class RedolineComponent(dg.Component, dg.Model, dg.Resolvable):
    """Keeps ClickHouse tables an exact, fresh copy of Oracle tables.

    Example:
        .. code-block:: yaml

            type: dagster_redoline.RedolineComponent
            attributes:
              config: redoline.yaml
    """

    # A file of its own, so that the `redoline` commands can read it too, and Dagster never sees a password.
    config: str = Field(default=_CONFIG, description="The pipeline's config, relative to this file's folder.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        from dagster_redoline.loading import redoline_definitions  # `dg list components` needs no drivers

        return redoline_definitions(context.path / self.config)
