"""Logs in to an SSH server, once its key has proved to be the known one."""

from pathlib import Path
from typing import Any

import asyncssh

from redoline.core.config.login import Ssh
from redoline.core.config.named_files import read_named
from redoline.core.errors import ConfigError, TransientError

_KEEPALIVES = 4


async def log_in(ssh: Ssh, section: str) -> asyncssh.SSHClientConnection:
    server = f"The SSH server {ssh.host}:{ssh.port}"
    try:
        return await asyncssh.connect(
            ssh.host,
            ssh.port,
            username=ssh.user,
            known_hosts=_known_hosts(ssh, section),
            config=None,  # so that the tunnel is the same on every worker
            gss_host=None,
            x509_trusted_certs=None,
            connect_timeout=ssh.timeout_seconds,
            keepalive_interval=ssh.timeout_seconds / _KEEPALIVES,
            keepalive_count_max=_KEEPALIVES,
            **_credentials(ssh, section),
        )
    except asyncssh.HostKeyNotVerifiable:
        raise ConfigError(
            f"{server} showed a host key that is not the known one.",
            remedy=f"Have its owner confirm what `ssh-keyscan -p {ssh.port} {ssh.host}` prints, "
            f"and put that in `{section}.known_hosts` or `{section}.host_key`.",
        ) from None
    except asyncssh.PermissionDenied:
        raise ConfigError(
            f"{server} refused the login of {ssh.user}.",
            remedy=f"Check `{section}.user`, and `{section}.key_file` or `{section}.password`.",
        ) from None
    except asyncssh.KeyExchangeFailed as error:
        raise ConfigError(
            f"{server} shares no algorithm with Redoline, or has no host key of the known type: {error.reason[:80]}.",
            remedy=f"Put a key that it has in `{section}.known_hosts` or `{section}.host_key`.",
        ) from None
    except (asyncssh.Error, OSError, UnicodeError) as error:
        raise TransientError(
            f"{server} cannot be reached: {str(error) or 'it did not answer in time'}.",
            remedy=f"Check `{section}.host` and `{section}.port`, and that it is up.",
        ) from None
    except ValueError as error:  # a damaged key in ~/.ssh, or a system user without a name
        raise ConfigError(
            f"{server} was not tried: {error}.", remedy=f"Correct that, or name a key in `{section}.key_file`."
        ) from None


def _known_hosts(ssh: Ssh, section: str) -> Any:
    try:
        if ssh.host_key:
            # Trusted keys, trusted authorities and revoked keys.
            return [asyncssh.import_public_key(ssh.host_key)], [], []
        path = ssh.known_hosts or Path("~/.ssh/known_hosts").expanduser()
        listed = read_named(path, f"{section}.known_hosts") if ssh.known_hosts or path.exists() else b""
        return asyncssh.import_known_hosts(listed.decode())
    except ValueError:
        key, form = ("host_key", "") if ssh.host_key else ("known_hosts", f"{ssh.host} ")
        raise ConfigError(
            f"`{section}.{key}` is not in OpenSSH's form.", remedy=f"Write a key like {form}ssh-ed25519 AAAA..."
        ) from None


def _credentials(ssh: Ssh, section: str) -> dict[str, Any]:
    password = ssh.present_password(section) or None
    if not ssh.key_file:
        return {"password": password, "client_keys": None} if password else {}
    try:
        key = asyncssh.import_private_key(read_named(ssh.key_file, f"{section}.key_file"), password)
    except ValueError as error:
        raise ConfigError(
            f"Cannot use the SSH key {ssh.key_file}: {error}.",
            remedy=f"Name the private key in `{section}.key_file`, and give any passphrase as `{section}.password`.",
        ) from None
    return {"client_keys": [key], "agent_path": None}
