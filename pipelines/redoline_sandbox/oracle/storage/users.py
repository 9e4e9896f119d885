"""Users and what they were granted."""

from dataclasses import dataclass, field

ROLES = frozenset({"DBA", "CONNECT", "RESOURCE", "SELECT_CATALOG_ROLE", "EXECUTE_CATALOG_ROLE"})
SYSTEM_PRIVILEGES = frozenset(
    {
        *("CREATE SESSION", "LOGMINING", "SET CONTAINER", "ALTER SESSION", "ALTER SYSTEM", "ALTER DATABASE"),
        *("CREATE TABLE", "CREATE VIEW", "CREATE SEQUENCE", "CREATE USER", "ALTER USER", "DROP USER"),
        *("SELECT ANY DICTIONARY", "SELECT ANY TRANSACTION", "UNLIMITED TABLESPACE", "GRANT ANY PRIVILEGE"),
        *(f"{verb} ANY TABLE" for verb in ("SELECT", "READ", "FLASHBACK", "INSERT", "UPDATE", "DELETE")),
        *(f"{verb} ANY TABLE" for verb in ("CREATE", "ALTER", "DROP", "LOCK")),
    }
)
OBJECT_PRIVILEGES = frozenset({"SELECT", "READ", "FLASHBACK", "INSERT", "UPDATE", "DELETE", "ALTER", "EXECUTE"})
CAPTURE_GRANTS = frozenset(
    {
        *("CREATE SESSION", "LOGMINING", "EXECUTE_CATALOG_ROLE", "SELECT_CATALOG_ROLE"),
        *("SELECT ANY TABLE", "FLASHBACK ANY TABLE"),
    }
)
_WITHHELD_BY_RDS = frozenset({"ALTER SYSTEM", "ALTER DATABASE"})
_IN_ROLE = {
    "DBA": SYSTEM_PRIVILEGES | {"SELECT_CATALOG_ROLE", "EXECUTE_CATALOG_ROLE"},
    "CONNECT": frozenset({"CREATE SESSION", "SET CONTAINER"}),
    "RESOURCE": frozenset({"CREATE TABLE", "CREATE SEQUENCE"}),
}


@dataclass
class User:
    """A database account and its privileges."""

    name: str
    password: str | None
    grants: set[str] = field(default_factory=set)
    object_grants: set[tuple[str, str, str]] = field(default_factory=set)
    """Privilege, owner and object."""
    schema_grants: set[tuple[str, str]] = field(default_factory=set)
    """An ANY privilege, and the one schema that it is for."""
    oracle_maintained: bool = False
    rds_master: bool = False

    @property
    def effective_grants(self) -> set[str]:
        grants = self.grants.union(*(_IN_ROLE.get(grant, ()) for grant in self.grants))
        return grants - _WITHHELD_BY_RDS if self.rds_master else grants

    def has(self, *any_of: str) -> bool:
        return not self.effective_grants.isdisjoint(any_of)

    def may(self, privilege: str, owner: str, name: str) -> bool:
        """Check a privilege on an object outside SYS. The ANY privileges do not cover SYS's objects."""
        names = ("SELECT", "READ") if privilege == "SELECT" else (privilege,)
        return owner == self.name or any(
            (each, owner, name) in self.object_grants
            or self.has(f"{each} ANY TABLE")
            or (f"{each} ANY TABLE", owner) in self.schema_grants
            for each in names
        )

    def sees(self, owner: str, name: str) -> bool:
        return any(self.may(privilege, owner, name) for privilege in ("SELECT", "INSERT", "UPDATE", "DELETE", "ALTER"))

    def may_read_dictionary(self, view: str) -> bool:
        granted = ("SELECT", "SYS", view.replace("V$", "V_$")) in self.object_grants
        return granted or self.has("SELECT_CATALOG_ROLE", "SELECT ANY DICTIONARY")
