"""The config's settings for connecting and logging in to Oracle and ClickHouse."""

from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from redoline.core.config.base import Section, Text
from redoline.core.config.connect_string import OracleDsn
from redoline.core.config.driver import ClickHouseDriver, OracleDriver, Port, Seconds
from redoline.core.config.named_files import ConfigPath, read_secret

HostName = Annotated[str, Field(pattern=r"^[\w:%-]+(\.[\w:%-]+)*\.?$", max_length=253)]
_NONE = SecretStr("")


class _WithPassword(Section):
    password: SecretStr = Field(default=_NONE, description="The password, best given as ${A_VARIABLE}.")
    password_file: ConfigPath | None = Field(
        default=None, description="A file that holds the password instead, read afresh for each connection."
    )

    @model_validator(mode="after")
    def _has_one_password(self) -> Self:
        if self.password and self.password_file:
            raise ValueError("give `password` or `password_file`, not both")
        return self

    def present_password(self, section: str) -> str:
        """Return the password, reading its file afresh. `section` is the config path to name in errors."""
        if self.password_file:
            return read_secret(self.password_file, f"{section}.password_file")
        return self.password.get_secret_value()


class Tls(_WithPassword):
    """The certificates for a TLS connection."""

    ca_file: ConfigPath | None = Field(
        default=None, description="A PEM file of the authorities to trust, instead of the system's."
    )
    cert_file: ConfigPath | None = Field(default=None, description="A PEM file with the client's certificate.")
    key_file: ConfigPath | None = Field(default=None, description="Its private key, if that is in a file of its own.")
    password: SecretStr = Field(default=_NONE, description="The password of that key, if it is encrypted.")
    server_name: HostName | None = Field(
        default=None, description="The name that the server's certificate must have, if not the host's."
    )
    verify: bool = Field(default=True, description="Whether the server's certificate and name are checked.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        if self.ca_file and not self.verify:
            raise ValueError("`ca_file` has no effect with `verify: false`")
        return self


class Wallet(_WithPassword):
    """An Oracle wallet with the certificates for a TLS connection."""

    directory: ConfigPath = Field(description="The folder with ewallet.pem, or in thick mode with cwallet.sso.")
    password: SecretStr = Field(default=_NONE, description="The password of the key in ewallet.pem.")


class Ssh(_WithPassword):
    """An SSH tunnel to a database."""

    host: HostName = Field(description="The SSH server from which the database can be reached.")
    port: Port = Field(default=22, description="The SSH server's port.")
    user: Text = Field(description="The user on the SSH server.")
    key_file: ConfigPath | None = Field(
        default=None, description="The private key; without it or a password, the agent's keys and those in ~/.ssh."
    )
    password: SecretStr = Field(default=_NONE, description="The password of `key_file`, or else of the user.")
    known_hosts: ConfigPath | None = Field(
        default=None, description="The file that lists the server's key; by default ~/.ssh/known_hosts."
    )
    host_key: Text | None = Field(
        default=None, description="The server's public key itself, such as ssh-ed25519 AAAA..., instead of that file."
    )
    timeout_seconds: Seconds = Field(
        default=20, description="How long the SSH server may stay silent before it counts as gone."
    )

    @model_validator(mode="after")
    def _has_one_source_of_trust(self) -> Self:
        if self.known_hosts and self.host_key:
            raise ValueError("give `known_hosts` or `host_key`, not both")
        return self


class OracleLogin(_WithPassword):
    """How to connect and log in to Oracle."""

    dsn: OracleDsn = Field(
        description="The database, as host:port/service, host:port:SID, a JDBC URL, a descriptor or a tnsnames alias."
    )
    user: Text = Field(description="The Oracle user that reads the tables and the redo.")
    tns_admin: ConfigPath | None = Field(
        default=None, description="The folder of tnsnames.ora and sqlnet.ora; by default the wallet's, or $TNS_ADMIN."
    )
    tls: Tls | None = Field(default=None, description="Certificates for a tcps address.")
    wallet: Wallet | None = Field(default=None, description="An Oracle wallet for a tcps address.")
    thick: bool = Field(
        default=False, description="Connect through Oracle's client libraries, as native network encryption needs."
    )
    client_directory: ConfigPath | None = Field(
        default=None, description="The folder of those libraries, if the system does not find them by itself."
    )
    ssh: Ssh | None = Field(default=None, description="An SSH server to tunnel through.")
    driver: OracleDriver = Field(default=OracleDriver(), description="Timeouts and other settings of the driver.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not {"password", "password_file"} & self.model_fields_set:
            raise ValueError("`password` is missing; give it, or `password_file`")
        if self.client_directory and not self.thick:
            raise ValueError("`client_directory` needs `thick: true`")
        if self.thick and self.tls:
            raise ValueError("Oracle's client libraries take certificates only from a `wallet`, not from `tls`")
        if self.wallet and self.tls and self.tls.cert_file:
            raise ValueError("give the client's certificate in `wallet` or in `tls.cert_file`, not both")
        return self


class ClickHouseLogin(_WithPassword):
    """How to connect and log in to ClickHouse."""

    user: Text = Field(default="default", description="The ClickHouse user.")
    tls: Tls | None = Field(default=None, description="Certificates for an https address.")
    login_by_certificate: bool = Field(default=False, description="Log in with `tls.cert_file` instead of a password.")
    ssh: Ssh | None = Field(default=None, description="An SSH server to tunnel through.")
    driver: ClickHouseDriver = Field(
        default=ClickHouseDriver(), description="Timeouts and other settings of the driver."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.login_by_certificate and (self.password or self.password_file or not (self.tls and self.tls.cert_file)):
            raise ValueError("`login_by_certificate` needs `tls.cert_file`, and no password")
        if self.ssh and self.driver.proxy:
            raise ValueError("give `ssh` or `driver.proxy`, not both")
        return self
