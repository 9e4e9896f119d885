"""TLS for the driver's thin mode."""

import socket
import ssl
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import Any

from redoline.core.config.login import Tls
from redoline.core.config.named_files import read_named
from redoline.core.errors import ConfigError
from redoline.network.tls import new_context, present, trust


class OracleContext(ssl.SSLContext):
    """Checks the certificate's name itself. The driver checks the dialled host, even a tunnel, and ignores IP SANs."""

    # Maps the dialled host and port to the name that the certificate must have.
    name_at: Callable[[tuple[str, int]], str | None] | None = None

    def wrap_socket(self, sock: socket.socket, *args: Any, **options: Any) -> ssl.SSLSocket:
        if not self.name_at:
            return super().wrap_socket(sock, *args, **options)
        if not (name := self.name_at(sock.getpeername()[:2])):
            raise ssl.SSLError("the listener redirected the connection to an address outside the tunnel")
        self.check_hostname = not is_address(name)  # the driver turns it off
        options["server_hostname"] = name
        secured = super().wrap_socket(sock, *args, **options)
        if is_address(name) and ip_address(name) not in _addresses_in(secured.getpeercert()):
            secured.close()
            raise ssl.SSLError(f"IP address mismatch: the certificate is not for {name}")
        return secured


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _addresses_in(certificate: Any) -> set[IPv4Address | IPv6Address]:
    """Return the certificate's IP addresses. Like the driver, and unlike OpenSSL, accept those written as names."""
    names = [name for _, name in certificate.get("subjectAltName", ())]
    names += [name for part in certificate["subject"] for kind, name in part if kind == "commonName"]
    return {ip_address(name) for name in names if isinstance(name, str) and is_address(name)}


def oracle_context(tls: Tls, wallet: Path | None, wallet_password: str) -> OracleContext:
    context = new_context(OracleContext, tls, "source")
    if wallet:
        # The driver loads the wallet too, but silently ignores a wrong password.
        if not (pem := wallet / "ewallet.pem").exists():
            raise ConfigError(
                f"The wallet {wallet} has no ewallet.pem, the only form that thin mode reads.",
                remedy="Make one with `openssl pkcs12 -in ewallet.p12 -out ewallet.pem`, or set `source.thick`.",
            )
        trust(context, pem, "source.wallet")
        if b"PRIVATE KEY" in read_named(pem, "source.wallet"):
            present(context, pem, None, wallet_password, "source.wallet")
    return context
