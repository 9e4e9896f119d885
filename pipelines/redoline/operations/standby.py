"""Sends heavy reads to `source.standby_dsn`, once that has caught up with what they must see."""

from collections.abc import Iterator
from contextlib import contextmanager

from redoline.core.errors import ConfigError, TransientError
from redoline.core.retry import polling
from redoline.pipeline import Pipeline
from redoline.sources.oracle.database import identity_and_scn
from redoline.sources.oracle.session import Session


@contextmanager
def reader(pipeline: Pipeline, purpose: str, scn: int) -> Iterator[Session]:
    """Yield a session that sees every commit up to this SCN, on the standby if the config has one."""
    with pipeline.oracle(purpose) as source, reader_beside(source, purpose, scn) as session:
        yield session


@contextmanager
def reader_beside(source: Session, purpose: str, scn: int) -> Iterator[Session]:
    config = source.config
    if not config.standby_dsn:
        if source.deployment.is_standby:  # the SCN may be one that the primary gave, before `source.dsn` was changed
            _await(source, scn)
        yield source
        return
    with Session(config.model_copy(update={"dsn": config.standby_dsn}), purpose) as standby:
        _require_same_database(source, standby)
        _await(standby, scn)
        yield standby


def _require_same_database(source: Session, standby: Session) -> None:
    ours, theirs = (identity_and_scn(it)[0] for it in (source, standby))
    here, there = source.deployment, standby.deployment
    # After a switchover the two addresses may have swapped roles, or both lead to the one that is left.
    is_pair = there.is_standby or (
        there.role == "PRIMARY" and (here.is_standby or here.unique_name == there.unique_name)
    )
    if ours != theirs or not is_pair:
        raise ConfigError(
            f"`source.standby_dsn` leads to {there.unique_name} ({there.role.lower()}, {theirs}), which is no physical "
            f"standby of {here.unique_name} ({ours}).",
            remedy="Correct `source.standby_dsn`, or remove it.",
        )


def _await(standby: Session, scn: int) -> None:
    for _ in polling(lambda: f"the standby to apply redo up to SCN {scn}", timeout=standby.config.standby_wait_seconds):
        if (applied := standby.current_scn()) >= scn:
            return
    raise TransientError(
        f"The standby at {standby.config.dsn} has applied redo up to SCN {applied}, and {scn} is needed.",
        remedy="Have it apply redo again, raise `source.standby_wait_seconds`, or read from the primary.",
    )
