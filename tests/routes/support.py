"""What the scenarios share. Set REDOLINE_THOROUGH to run their rarer variants too, and to kill real commands."""

from contextlib import suppress

from redoline.operations.transfers.archiving import maintain_archive
from redoline.operations.transfers.rebuild import archived_routes, rebuild
from tests.ddl.checks import thorough
from tests.support.faults import Faults, FaultyClient, FaultyStorage, Killed
from tests.support.replica import sinks_on

__all__ = ["thorough"]


def day(number):
    return f"DATE '2026-01-{number:02}'"


def current_scn(replica):
    return replica.app.execute("SELECT current_scn FROM v$database")[0][0]


def archive(replica, **options):
    return [maintain_archive(replica.pipeline, replica.sinks, it, **options) for it in replica.pipeline.state.routes()]


def rebuild_all(replica):
    """Oracle fails the test if it hears of it."""
    logins = replica.oracle.counters.logins.total()
    found = archived_routes(replica.pipeline, replica.pipeline.archive)
    built = [rebuild(replica.pipeline, replica.sinks, route, copies) for route, copies in found.items()]
    assert replica.oracle.counters.logins.total() == logins
    return built


def faults_in(replica):
    """Return what can strike at any write to ClickHouse or to the state."""
    faults = Faults()
    replica.storage = FaultyStorage(faults, replica.storage)
    replica.configure()
    client = FaultyClient(replica.pipeline.config.target, faults)
    replica.sinks, replica.pipeline.clickhouse = sinks_on(client), lambda: client
    return faults


def kills(faults, fuse, work):
    """Return whether the work got as far as the point at which it is killed."""
    faults.arm(fuse, Killed())
    with suppress(Killed):
        work()
    has_struck = faults.has_struck
    faults.arm(0, None)
    return has_struck
