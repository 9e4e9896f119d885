"""What the commands share: the config option, and printing. Names and messages are printed as text, never as markup."""

import re
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

ConfigOption = Annotated[
    Path, typer.Option("--config", "-c", envvar="REDOLINE_CONFIG", metavar="FILE", help="The config file.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
PortOption = Annotated[int, typer.Option(min=1, max=65535, help="The port of the Dagster UI.")]
SomeTables = Annotated[
    list[str] | None, typer.Argument(metavar="[TABLE]...", help="Oracle's name, or the target's. By default, all.")
]
DEFAULT_CONFIG = Path("redoline.yaml")
DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 3000

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def printable(text: object) -> str:
    """Keep a control character in a name from acting on the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", str(text))


def tell_problem(problem: str) -> None:
    err.print(printable(problem), style="red")


def exit_on(problems: list[str]) -> None:
    if problems:
        tell_problem("\n\n".join(dict.fromkeys(problems)))
        raise typer.Exit(1)
