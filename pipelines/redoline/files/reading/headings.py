"""Finds the table's columns among a file's headings."""

import re
from collections.abc import Sequence
from pathlib import Path

from redoline.core.table import ROWID, Column, Table
from redoline.files.reading.errors import FileError


def names_of(headings: Sequence[str], table: Table, widths: Sequence[int] = ()) -> list[str | None]:
    """Return the column under each heading. SQL*Plus cuts a heading to its column's width, if `widths` are given."""
    known = (*table.column_names, ROWID.name)
    loosely = {_loose(name): name for name in known}
    names = [it if it in known else loosely.get(_loose(it)) for it in (heading.strip() for heading in headings)]
    if not widths:
        return names
    fitting = [
        [it for it in known if it[:width].strip().upper() == heading.upper()]
        for heading, width in zip(headings, widths, strict=True)
    ]
    if len(headings) == len(table.columns) and all(it in fit for it, fit in zip(known, fitting, strict=False)):
        return list(table.column_names)
    return [name or (fit[0] if len(fit) == 1 else None) for name, fit in zip(names, fitting, strict=True)]


def positions_of(path: Path, names: Sequence[str | None], columns: Sequence[Column], *, remedy: str) -> dict[str, int]:
    if missing := [it.name for it in columns if it.name not in names]:
        raise FileError(f"{path} has no column {', '.join(missing)}.", remedy=remedy)
    if doubled := [it.name for it in columns if names.count(it.name) > 1]:
        raise FileError(f"{path} has column {', '.join(doubled)} twice.", remedy="Remove or rename one of them.")
    return {it.name: names.index(it.name) for it in columns}


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip("\"' ").upper())
