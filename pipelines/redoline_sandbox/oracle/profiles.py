"""The kinds of deployment that the sandbox can be."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    """A kind of Oracle deployment, such as a PDB, RDS, RAC or a standby."""

    multitenant: bool = False
    common_capture_user: bool = False
    rds: bool = False
    threads: int = 1
    captures_from_standby: bool = False


PROFILES = {
    "non-cdb": Profile(),
    "pdb": Profile(multitenant=True),
    "pdb-root": Profile(multitenant=True, common_capture_user=True),
    "rds": Profile(rds=True),
    "rds-cdb": Profile(multitenant=True, rds=True),
    "rac": Profile(multitenant=True, common_capture_user=True, threads=2),
    "standby": Profile(captures_from_standby=True),
    "standby-pdb": Profile(multitenant=True, common_capture_user=True, captures_from_standby=True),
}
