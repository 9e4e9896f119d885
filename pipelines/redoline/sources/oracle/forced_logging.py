"""Finds out whether FORCE LOGGING overrides NOLOGGING. A database's setting beats a PDB's, and that a tablespace's."""

from collections.abc import Collection
from functools import cached_property

from redoline.sources.oracle.fixes import PDBS_VIEW, TABLESPACES_VIEW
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
        views = [*([PDBS_VIEW] if self._session.deployment.container else []), TABLESPACES_VIEW]
        return [view for view in views if not self._rights.may_read(view)]

    @cached_property
    def _pdb_mode(self) -> str | None:
        if not (pdb := self._session.deployment.container) or PDBS_VIEW in self.unreadable_views:
            return None
        rows = self._session.rows(
            "SELECT CASE WHEN force_logging = 'YES' THEN 'LOGGING' WHEN force_nologging = 'YES' THEN 'NOLOGGING' END "
            f"FROM {PDBS_VIEW} WHERE pdb_name = :name",
            name=pdb,
        )
        return next((mode for (mode,) in rows), None)

    @cached_property
    def _tablespaces(self) -> set[str]:
        if self.unreadable_views or self.is_suppressed:
            return set()
        sql = f"SELECT tablespace_name FROM {TABLESPACES_VIEW} WHERE force_logging = 'YES'"
        return {name for (name,) in self._session.rows(sql)}
