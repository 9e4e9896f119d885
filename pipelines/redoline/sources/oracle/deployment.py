"""What kind of Oracle a session has reached. No grant is needed to find out."""

from dataclasses import dataclass

from redoline.core.config.source import SourceConfig

ROOT = "CDB$ROOT"
PHYSICAL_STANDBY = "PHYSICAL STANDBY"
DEPLOYMENT_QUERY = (
    "SELECT SYS_CONTEXT('USERENV', 'SESSION_USER'), SYS_CONTEXT('USERENV', 'DB_UNIQUE_NAME'), "
    "SYS_CONTEXT('USERENV', 'DATABASE_ROLE'), SYS_CONTEXT('USERENV', 'CON_NAME'), SYS_CONTEXT('USERENV', 'CON_ID'), "
    "(SELECT COUNT(*) FROM all_users WHERE username = 'RDSADMIN'), "
    "(SELECT COUNT(*) FROM all_users WHERE username = SYS_CONTEXT('USERENV', 'SESSION_USER') AND common = 'YES'), "
    "(SELECT COUNT(*) FROM session_privs WHERE privilege = 'SET CONTAINER') FROM dual"
)


@dataclass(frozen=True)
class Deployment:
    """The kind of database behind a session: its role, its container, and where it is mined from."""

    user: str
    unique_name: str = ""
    role: str = "PRIMARY"
    # None in a non-container database.
    container: str | None = None
    container_id: int = 0
    is_rds: bool = False
    is_common_user: bool = False
    mines_from_root: bool = False

    @classmethod
    def of(cls, config: SourceConfig, row: tuple[str, ...]) -> "Deployment":
        """Build it from the row that DEPLOYMENT_QUERY returns."""
        user, unique_name, role, container, number, is_rds, is_common, may_switch = row
        # A standby's PDB can be mined only from the root, so choose the root even if SET CONTAINER is still missing.
        prefers_root = bool(is_common and not is_rds and (may_switch or role == PHYSICAL_STANDBY))
        return cls(
            user=user,
            unique_name=unique_name,
            role=role,
            container=container if int(number) else None,
            container_id=int(number),
            is_rds=bool(is_rds),
            is_common_user=bool(is_common),
            mines_from_root=int(number) > 1 and {"auto": prefers_root, "root": True, "pdb": False}[config.mine_from],
        )

    @property
    def is_standby(self) -> bool:
        return self.role == PHYSICAL_STANDBY

    @property
    def mines_inside_pdb(self) -> bool:
        return self.container not in (None, ROOT) and not self.mines_from_root

    def __str__(self) -> str:
        kind = f"pluggable database {self.container}" if self.container else "a non-container database"
        facts = {
            "on Amazon RDS": self.is_rds,
            "on a physical standby": self.is_standby,
            "mined from the root": self.mines_from_root,
            "mined from inside": self.mines_inside_pdb,
        }
        return ", ".join(["the root container" if self.container == ROOT else kind, *filter(facts.get, facts)])
