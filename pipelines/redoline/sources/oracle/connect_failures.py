"""Explains errors in connecting to Oracle, each with its remedy. ORA and DPI codes come from thick mode."""

import re

from redoline.core.errors import ConfigError, RedolineError, TransientOracleError
from redoline.network.tls import is_hang_up

_FORMS = "Write `source.dsn` as host:port/service, host:port:SID, a JDBC URL or a descriptor."
_THICK = "Install Oracle Instant Client, and set `source.thick: true`."
_HUNG_UP = (
    "Check `source.dsn`, and that the database is up. A server also hangs up if it wants tcps://, a client "
    "certificate (`source.tls` or `source.wallet`) or native network encryption (`source.thick`)."
)
_PERMANENT = {
    **dict.fromkeys(["DPY-4017", "DPY-4018", "DPY-4021", "DPY-4022", "DPY-4028", "DPY-2042", "DPY-2049"], _FORMS),
    **dict.fromkeys(
        ["DPY-4000", "DPY-4026", "DPY-4027", "ORA-12154"],
        f"{_FORMS} For an alias, give the folder of the tnsnames.ora that has it as `source.tns_admin`.",
    ),
    "DPY-3001": f"The server wants what only Oracle's own client offers, such as native network encryption. {_THICK}",
    "DPY-3010": f"Thin mode needs Oracle 12.1 or later. {_THICK}",
    "DPY-3015": "Have the password set again, so that Oracle stores it in a form from 11g or later.",
    "DPI-1047": "Install Oracle Instant Client, and put its folder in LD_LIBRARY_PATH or, on macOS and Windows, in "
    "`source.client_directory`.",
    **dict.fromkeys(["DPY-2019", "DPY-2053"], "Give `source.thick` one value in all configs that share a process."),
    **dict.fromkeys(
        ["ORA-12650", "ORA-12660"],
        "Make SQLNET.ENCRYPTION_CLIENT and its algorithms, in the sqlnet.ora of `source.tns_admin`, suit the server's.",
    ),
    **dict.fromkeys(
        ["ORA-28759", "ORA-29024", "ORA-29106"],
        "Give `source.wallet.directory` an auto-login wallet (cwallet.sso) that trusts the server's authority.",
    ),
    "ORA-29003": "Connect by a name that the server's certificate has, or correct SSL_SERVER_CERT_DN.",
}
_CHECK_SERVICES = "Check `source.dsn` against the services that `lsnrctl status` lists on the server."
_NO_SID = "Check `source.dsn`: a pluggable database has no SID, so write host:port/service."
_UNREACHABLE = "Check `source.dsn`, and that the database is up and can be reached from here."
# These are retried, since the listener gives the same errors while the database is starting.
_TRANSIENT = {
    **dict.fromkeys(["DPY-6001", "ORA-12514"], _CHECK_SERVICES),
    **dict.fromkeys(["DPY-6003", "ORA-12505"], _NO_SID),
    **dict.fromkeys(["DPY-4011", "ORA-12537", "ORA-12547"], _HUNG_UP),
    **dict.fromkeys(["ORA-12170", "ORA-12541", "ORA-12543", "ORA-12545"], _UNREACHABLE),
}


def connect_failure(message: str, server: str) -> RedolineError | None:
    said = " ".join(line.strip() for line in message.splitlines() if not line.startswith("Help:"))
    # The innermost cause comes last.
    for code in reversed(re.findall(r"\b(?:ORA|DPY|DPI)-\d+", said)):
        if code in _PERMANENT:
            return ConfigError(f"{server}: {said}", remedy=_PERMANENT[code])
        if code in _TRANSIENT:
            return TransientOracleError(code, f"{server}: {said}", remedy=_TRANSIENT[code])
    return TransientOracleError("DPY-4011", f"{server}: {said}", remedy=_HUNG_UP) if is_hang_up(said) else None
