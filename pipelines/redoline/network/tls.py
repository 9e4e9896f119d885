"""Builds the TLS context for either end, and explains a handshake that failed."""

import re
import ssl
from pathlib import Path
from typing import TypeVar

from redoline.core.config.login import Tls
from redoline.core.config.named_files import read_named
from redoline.core.errors import ConfigError

Context = TypeVar("Context", bound=ssl.SSLContext)

# By what OpenSSL or Oracle's driver says: the cause, and the remedy. The first that matches counts.
_FAILURES = (
    (
        r"(Hostname|IP address) mismatch|DPY-6006",
        "its certificate is for another name",
        "Connect by a name that the certificate has, or give that name as `{end}.tls.server_name`.",
    ),
    (
        r"DPY-6002",
        "its certificate has another distinguished name",
        "Correct SSL_SERVER_CERT_DN in the connect string.",
    ),
    (
        r"verify failed: certificate (has expired|is not yet valid)",
        "its certificate is out of date",
        "Have the server's certificate renewed, and check this machine's clock.",
    ),
    (
        r"CERTIFICATE_VERIFY_FAILED",
        "its certificate is not trusted",
        "Put the certificate of the authority that signed it in `{end}.tls.ca_file`.",
    ),
    (
        r"ALERT_(CERTIFICATE_\w+|UNKNOWN_CA|BAD_CERTIFICATE|UNSUPPORTED_CERTIFICATE)",
        "it wants a client certificate that it trusts",
        "Give a valid one as `{end}.tls.cert_file` and `{end}.tls.key_file`.",
    ),
    (
        r"WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE|record layer failure|PACKET_LENGTH_TOO_LONG",
        "that port does not speak TLS",
        "Give the server's TLS port: usually 2484 for Oracle, and 8443 for ClickHouse.",
    ),
    (
        r"ALERT_(HANDSHAKE_FAILURE|PROTOCOL_VERSION)|UNSUPPORTED_PROTOCOL",
        "it ended the handshake",
        "Have the server offer TLS 1.2 or later. If it wants a client certificate, give `{end}.tls.cert_file`.",
    ),
)


def new_context(kind: type[Context], tls: Tls, end: str) -> Context:
    """`end` is `source` or `target`."""
    context = kind(ssl.PROTOCOL_TLS_CLIENT)
    if not tls.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif tls.ca_file:
        trust(context, tls.ca_file, f"{end}.tls.ca_file")
    else:
        context.load_default_certs()
    if tls.cert_file:
        read_named(tls.cert_file, f"{end}.tls.cert_file", 0)
        if tls.key_file:
            read_named(tls.key_file, f"{end}.tls.key_file", 0)
        present(context, tls.cert_file, tls.key_file, tls.present_password(f"{end}.tls"), f"{end}.tls")
    return context


def trust(context: ssl.SSLContext, path: Path, key: str) -> None:
    read_named(path, key, 0)
    try:
        context.load_verify_locations(path)
    except ssl.SSLError:
        raise ConfigError(
            f"{path}, from `{key}`, holds no certificate in PEM form.",
            remedy="Convert it: openssl x509 -inform der -in FILE -out ca.pem",
        ) from None


def present(context: ssl.SSLContext, certificate: Path, key: Path | None, password: str, section: str) -> None:
    try:
        # Never None, with which OpenSSL would ask on the terminal.
        context.load_cert_chain(certificate, key, password)
    except (ssl.SSLError, ValueError) as error:
        if getattr(error, "reason", None) == "KEY_VALUES_MISMATCH":
            problem, remedy = "belongs to another certificate", f"Give `{section}` a certificate and its own key."
        elif b"ENCRYPTED" in read_named(key or certificate, section):
            problem, remedy = "cannot be decrypted", f"Give its password as `{section}.password`."
        else:
            problem, remedy = "or its certificate is missing", f"Give `{section}` both, in PEM form."
        raise ConfigError(f"The private key in {key or certificate} {problem}.", remedy=remedy) from None


def handshake_failure(message: str, server: str, end: str) -> ConfigError | None:
    """Return the error for a driver's message, if it tells of a TLS failure that no retry would get past."""
    for pattern, cause, remedy in _FAILURES:
        if re.search(pattern, message):
            said = re.search(r"verify failed: (.+?)\.? \(_ssl", message)
            detail = f" ({said[1]})" if said else ""
            return ConfigError(f"{server}: {cause}{detail}.", remedy=remedy.format(end=end))
    return None


def is_hang_up(message: str) -> bool:
    """Many servers refuse a client's certificate, or its lack of TLS, only by closing the connection."""
    return bool(re.search(r"EOF occurred|reset by peer|Broken pipe|Remote end closed", message))
