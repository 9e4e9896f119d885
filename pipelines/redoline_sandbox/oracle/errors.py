"""The one error that the simulated database raises."""


class OracleError(Exception):
    """A statement was refused. `code` is the ORA number."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return f"ORA-{self.code:05d}: {self.message}"


def not_simulated(what: str) -> OracleError:
    """Return the error for a feature that the sandbox lacks, so that nobody mistakes it for a refusal by Oracle."""
    return OracleError(3001, f"unimplemented feature: the sandbox does not simulate {what}")


def no_such_table() -> OracleError:
    return OracleError(942, "table or view does not exist")


def invalid_identifier(name: str) -> OracleError:
    return OracleError(904, f'"{name}": invalid identifier')


def insufficient_privileges() -> OracleError:
    return OracleError(1031, "insufficient privileges")


def resource_busy() -> OracleError:
    return OracleError(54, "resource busy and acquire with NOWAIT specified or timeout expired")


def plsql_error(message: str) -> OracleError:
    return OracleError(6550, f"line 1, column 7:\n{message}")
