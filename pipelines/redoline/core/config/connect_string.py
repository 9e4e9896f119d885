"""Turns the ways in which people write Oracle's address into one that the driver reads."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from redoline.core.config.base import Text

_JDBC = re.compile(r"(?i)(jdbc:oracle:(thin|oci8?):)?@")
_SECRET_OPTION = re.compile(r"(?i)(password|pwd|secret)\s*=|[?&;]\s*user(name)?\s*=")
_PROTOCOL_WITHOUT_SLASHES = re.compile(r"(?i)^(tcps?):(?![/\d])")
_WITH_SID = re.compile(
    r"(?i)(?:(?:(?P<protocol>tcps?):)?//)?(?:\[(?P<ipv6>[\w:.%]+)\]|(?P<host>[\w.-]+)):(?P<port>\d+):(?P<sid>[\w$#.-]+)"
)
_OPTION = re.compile(r'(?:"[^"]*"|[^&])+')


class ConnectString(NamedTuple):
    """Oracle's address in a form that the driver accepts."""

    # Easy Connect, a descriptor or an alias.
    for_driver: str
    # The folder of tnsnames.ora, if the string names one as JDBC's do.
    tns_admin: str | None = None


def parse_connect_string(dsn: str) -> ConnectString:
    """Parse `source.dsn`. A ValueError from here never quotes the text, which may hold a password."""
    text = dsn.strip()
    if prefix := _JDBC.match(text):
        text = text[prefix.end() :].lstrip()
    is_descriptor = text.startswith("(")
    # In a descriptor, a certificate's name may hold an email address.
    if ("@" in text and not is_descriptor) or _SECRET_OPTION.search(text):
        raise ValueError("must not hold a login; give it as `user` and `password`")
    if text.lower().startswith("jdbc:") or not text:
        raise ValueError("must be Oracle's address, like host:1521/service or jdbc:oracle:thin:@//host:1521/service")
    if re.match(r"(?i)ldaps?:/", text):
        raise ValueError("cannot be looked up in LDAP; give the descriptor that the directory holds")

    cut = text.find("?", text.rfind(")") + 1 if is_descriptor else 0)
    address, options = (text, []) if cut < 0 else (text[:cut].rstrip(), _OPTION.findall(text[cut + 1 :]))
    tns_admin, kept = None, []
    for option in options:
        name, _, value = (part.strip() for part in option.partition("="))
        if name.lower() in ("tns_admin", "oracle.net.tns_admin"):
            tns_admin = value.strip('"')
        elif prefix and (java := re.match(r"(?i)(oracle|javax)\.[\w.]+", name)):
            # The driver would silently ignore a Java property, even one that demands encryption.
            raise ValueError(f"has the Java property {java[0]}; use the keys `tls`, `wallet`, `thick` or `driver`")
        else:
            kept.append(option)

    address = _PROTOCOL_WITHOUT_SLASHES.sub(r"\1://", address)
    if found := _WITH_SID.fullmatch(address):
        address = (
            f"(DESCRIPTION=(ADDRESS=(PROTOCOL={found['protocol'] or 'tcp'})(HOST={found['ipv6'] or found['host']})"
            f"(PORT={found['port']}))(CONNECT_DATA=(SID={found['sid']})))"
        )
    if kept and (address.startswith("(") or "/" not in address):
        raise ValueError("takes options after ? only in the form host:port/service; give them under `driver`")
    return ConnectString(f"{address}?{'&'.join(kept)}" if kept else address, tns_admin)


def _readable(dsn: str) -> str:
    parse_connect_string(dsn)
    return dsn


OracleDsn = Annotated[Text, AfterValidator(_readable)]
