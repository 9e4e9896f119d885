"""Where the logs are archived: the first destination is the recovery area, and the second a plain directory."""

from __future__ import annotations

from collections.abc import Iterable

from redoline_sandbox.oracle.dictionary.registry import shared_view
from redoline_sandbox.oracle.redo.logs import DESTINATIONS
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.values.types import Row

_PARAMETERS = range(1, 32)
_LIMIT_BYTES = 100 * 2**30


@shared_view(
    "ARCHIVE_DEST",
    """DEST_ID NUMBER, DEST_NAME VARCHAR2(256), STATUS VARCHAR2(9), BINDING VARCHAR2(9), TARGET VARCHAR2(16),
    DESTINATION VARCHAR2(256), ERROR VARCHAR2(256)""",
)
def _destinations(session: Session) -> Iterable[Row]:
    database, target = session.database, "LOCAL" if session.on_standby else "PRIMARY"
    for number in _PARAMETERS:
        place = f"/u0{number}/arch" if number in DESTINATIONS else None
        if number == 1 and database.recovery_area_use is not None:
            place = "USE_DB_RECOVERY_FILE_DEST"
        error = database.archive_error if number == 1 else None
        status = "ERROR" if error else "VALID" if place else "INACTIVE"
        yield number, f"LOG_ARCHIVE_DEST_{number}", status, "OPTIONAL", target, place, error


@shared_view(
    "RECOVERY_FILE_DEST",
    "NAME VARCHAR2(513), SPACE_LIMIT NUMBER, SPACE_USED NUMBER, SPACE_RECLAIMABLE NUMBER, NUMBER_OF_FILES NUMBER",
)
def _recovery_area(session: Session) -> Iterable[Row]:
    if percents := session.database.recovery_area_use:
        files = sum(log.archived and not log.deleted for log in session.database.journal.logs)
        yield "/u01/arch", _LIMIT_BYTES, *(_LIMIT_BYTES * it // 100 for it in percents), files
