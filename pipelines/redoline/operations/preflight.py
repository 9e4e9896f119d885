"""Checks Oracle and ClickHouse before anything is copied."""

from collections.abc import Callable, Iterator, Sequence

from redoline.core.config.sections import Config
from redoline.core.errors import ConfigError, RedolineError, TableError
from redoline.core.findings import Finding
from redoline.core.hidden_columns import own_masks
from redoline.core.names import quote
from redoline.core.route import Route
from redoline.core.target import Target
from redoline.destinations.clickhouse import preflight as clickhouse_preflight
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.tables import Tables
from redoline.discovery.former_names import previous_layout_of
from redoline.discovery.manifest import find_routes
from redoline.discovery.matching import named_routes
from redoline.discovery.targets import polled_target, target_of
from redoline.discovery.unseen import unseen_tables
from redoline.operations.standby import reader_beside
from redoline.pipeline import Pipeline, log
from redoline.sources.oracle import catalog
from redoline.sources.oracle.cursors import cursor_of
from redoline.sources.oracle.database_checks import DatabaseChecks
from redoline.sources.oracle.logs import thread_count
from redoline.sources.oracle.preflight import Preflight
from redoline.sources.oracle.session import Session
from redoline.state import fence
from redoline.state.locks import LeasedLocks
from redoline.table_errors import as_table_error


def check_everything(
    pipeline: Pipeline, on_oracle: Callable[[str], None] = lambda _: None
) -> tuple[list[Route], list[Finding]]:
    """Return the config's routes and every problem found. Changes nothing."""
    with pipeline.oracle("check") as session, pipeline.clickhouse() as client:
        oracle = Preflight(session, pipeline.state.identity_proof())
        findings = list(oracle.database() if _mines(pipeline.config) else ())
        is_minable = _mines(pipeline.config) and not any(it.blocks for it in findings)
        on_oracle(_described(session, may_ask=is_minable))
        if is_minable:
            findings += [*DatabaseChecks(session).of_the_logs(), *_standby_findings(session)]
        try:
            routes = find_routes(pipeline, session)
            named = named_routes(pipeline.config, session, pipeline.state)
        except (ConfigError, TableError) as error:
            if not findings:
                raise
            return [], [*findings, Finding(error.cause, error.remedy)]  # the earlier findings may be its cause
        polled, tables = list(named.polled), Tables(client, pipeline.owner)
        findings += [Finding(it.cause, it.remedy) for it in named.refused.values()]
        findings += unseen_tables(pipeline.config, session)
        findings += clickhouse_preflight.findings(client, _databases(pipeline, routes + polled))
        if isinstance(pipeline.locks, LeasedLocks) and client.release >= clickhouse_preflight.OLDEST_RELEASE:
            findings += fence.findings(client)
        for route in polled:
            try:
                with as_table_error(route):
                    cursor_of(tables.settle(polled_target(pipeline.state, session, route)))
            except TableError as error:
                findings.append(Finding(error.cause, error.remedy))
        source = catalog.source_database_of(session)
        for route in routes:
            description = catalog.describe(session, route.source)
            findings += oracle.table(description)
            previous = previous_layout_of(pipeline, session, route, description)
            try:
                if not description.is_temporary and not description.unmined:
                    target = tables.settle(target_of(route, description, previous).copied_from(source))
                    findings += oracle.logging(description, target)
                    findings += _warnings(route, target)
            except TableError as error:
                findings.append(Finding(error.cause, error.remedy))
        if not any(it.blocks for it in findings):  # a ClickHouse that is too old could not answer these queries
            findings += clickhouse_preflight.findings_for_ddl(client, _databases(pipeline, routes))
            written_directly = {it.database for it in routes if not ENGINES[it.engine].keeps_every_change}
            findings += clickhouse_preflight.findings_for_late_inserts(client, written_directly)
            if any(it.parallel > 1 or any(each.partitions for each in it.tables) for it in pipeline.config.exports):
                findings += clickhouse_preflight.findings_for_split_exports(client)
    if not routes + polled:
        findings.append(no_tables(pipeline.config))
    return routes + polled, list(dict.fromkeys(findings))


def require_both_ends(pipeline: Pipeline, routes: Sequence[Route]) -> None:
    """Raise on a problem that would stop every table. A problem with one table stops only that table's load."""
    routes = [*routes, *(it.route for it in pipeline.state.polled())]
    with pipeline.oracle("check") as session, pipeline.clickhouse() as client:
        findings = [
            *(Preflight(session).database() if _mines(pipeline.config) else ()),
            *clickhouse_preflight.findings(client, _databases(pipeline, routes)),
        ]
    require_no_blockers(findings if routes else [*findings, no_tables(pipeline.config)], RedolineError)


def require_no_blockers(findings: Sequence[Finding], error: type[RedolineError]) -> None:
    """Raise `error` if any finding is blocking, and otherwise log the findings as warnings."""
    if blocking := [finding for finding in findings if finding.blocks]:
        raise error(
            "\n".join(finding.problem for finding in blocking),
            remedy="\n".join(dict.fromkeys(finding.fix for finding in blocking)),
        )
    for finding in findings:
        log.warning("%s", finding.problem)


def no_tables(config: Config) -> Finding:
    return Finding(
        f"`tables` matches no table that {config.source.user} can see.",
        "Check `tables`, `exclude` and `if_absent`, and that the user has SELECT on the tables.",
        # A whole schema may simply have no tables yet.
        blocks=any(entry.source.name.text != "%" for entry in config.tables),
    )


def _described(session: Session, *, may_ask: bool) -> str:
    threads = thread_count(session) if may_ask else 1
    release = ".".join(map(str, session.version[:2]))
    return f"Oracle {release}: {session.deployment}" + (f", on RAC with {threads} threads." if threads > 1 else ".")


def _standby_findings(session: Session) -> Iterator[Finding]:
    if session.config.standby_dsn:
        try:
            with reader_beside(session, "check", session.current_scn()):
                pass
        except RedolineError as error:
            remedy = error.remedy.replace("`source.dsn`", "`source.standby_dsn`")
            yield Finding(f"Loads cannot read from `source.standby_dsn`. {error.cause}", remedy)


def _warnings(route: Route, target: Target) -> Iterator[Finding]:
    masked = own_masks(route, target.in_oracle)
    blanked = (it for it in target.stored.columns if it.is_virtual and it.mask == "blank")
    for column in (it for it in blanked if it.name not in masked):
        yield Finding(
            f"{route.source}: virtual column {column.name} is blanked, as it would show what the config hides.",
            "Give it a `mask` of its own: `blank`, `hash`, or `none` to copy it as it is.",
            blocks=False,
        )
    if not target.is_key_enforced:
        yield Finding(
            f"{route.source}: Oracle does not hold `key` unique, so every changed row is looked up by it.",
            f"CREATE UNIQUE INDEX ... ON {route.source.sql} ({', '.join(map(quote, target.source.key))});",
            blocks=False,
        )


def _mines(config: Config) -> bool:
    """Tell whether any table uses CDC. A config that only polls needs no right but SELECT."""
    return any(entry.mode == "cdc" for entry in config.tables)


def _databases(pipeline: Pipeline, routes: Sequence[Route]) -> set[str]:
    return {route.database for route in routes} or {pipeline.config.target.database}
