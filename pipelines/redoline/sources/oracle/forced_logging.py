"""Finds out whether FORCE LOGGING overrides NOLOGGING. A database's setting beats a PDB's, and that a tablespace's."""

from collections.abc import Collection
from functools import cached_property

from redoline.sources.oracle import views
from redoline.sources.oracle.rights import Rights
from redoline.sources.oracle.session import Session


class ForcedLogging:
    """Where logging is forced. A setting that the user may not read counts as off."""

    def __init__(self, session: Session, rights: Rights, is_in_database: bool) -> None:
        self._session, self._rights, self._is_in_database = session, rights, is_in_database

    @property
    def is_everywhere(self) -> bool:
        return self._is_in_database or self._pdb_mode == "LOGGING"

    @property
    def is_suppressed(self) -> bool:
        """Tell whether the PDB keeps loads out of the redo, even those into tables that are LOGGING."""
        return not self._is_in_database and self._pdb_mode == "NOLOGGING"

    def covers(self, tablespaces: Collection[str]) -> bool:
        return self.is_everywhere or self._tablespaces.issuperset(tablespaces)

    @cached_property
    def unreadable_views(self) -> list[str]:
        needed = [*([views.PDBS] if self._session.deployment.container else []), views.TABLESPACES]
        return [view for view in needed if not self._rights.may_read(view)]

    @cached_property
    def _pdb_mode(self) -> str | None:
        if not (pdb := self._session.deployment.container) or views.PDBS in self.unreadable_views:
            return None
        rows = self._session.rows(
            "SELECT CASE WHEN force_logging = 'YES' THEN 'LOGGING' WHEN force_nologging = 'YES' THEN 'NOLOGGING' END "
            f"FROM {views.PDBS} WHERE pdb_name = :name",
            name=pdb,
        )
        return next((mode for (mode,) in rows), None)

    @cached_property
    def _tablespaces(self) -> set[str]:
        if self.unreadable_views or self.is_suppressed:
            return set()
        sql = f"SELECT tablespace_name FROM {views.TABLESPACES} WHERE force_logging = 'YES'"
        return {name for (name,) in self._session.rows(sql)}
