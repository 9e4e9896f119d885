"""The Oracle views that Redoline needs a grant on."""

NEEDED = (
    *("V$DATABASE", "V$THREAD", "V$LOG", "V$LOGFILE", "V$ARCHIVED_LOG", "V$DATAFILE", "V$TABLESPACE"),
    *("V$PDB_INCARNATION", "GV$TRANSACTION"),
)
STANDBY = "V$STANDBY_LOG"
CONTAINERS = "V$CONTAINERS"
PDB_LOGGING = "DBA_SUPPLEMENTAL_LOGGING"
# Without these views, forced logging is seen only if it is set for the whole database.
PDBS, TABLESPACES = "DBA_PDBS", "DBA_TABLESPACES"
EVERY_TABLE = "DBA_TABLES"
MINED = "V$LOGMNR_CONTENTS"
# Without these views, some health checks are unknown, and idle periods and unrelated transactions are mined needlessly.
HELPFUL = ("GV$SYSSTAT", "GV$SESSION", "GV$LOCKED_OBJECT", "V$ARCHIVE_DEST", "V$RECOVERY_FILE_DEST")
