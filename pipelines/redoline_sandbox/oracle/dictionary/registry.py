"""The table of dictionary views, and the decorators that fill it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from redoline_sandbox.oracle.grammar.datatypes import parse_type
from redoline_sandbox.oracle.grammar.tokens import Cursor, tokenize
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.tables import SchemaObject, UserType
from redoline_sandbox.oracle.storage.users import User
from redoline_sandbox.oracle.values.types import DataType, Row

Producer = Callable[["Session"], Iterable[Row]]
ObjectProducer = Callable[["Session", SchemaObject], Iterable[Row]]


@dataclass
class DictionaryView:
    """A data dictionary or V$ view: its columns, and the function that produces its rows."""

    name: str
    declaration: str
    """Columns as in CREATE TABLE. One with no type is a name: VARCHAR2(128)."""
    rows: Producer
    rows_of_table: Callable[[Session, str], Iterable[Row]] | None = None
    """Stands in for an index on TABLE_NAME."""

    @functools.cached_property
    def columns(self) -> list[tuple[str, DataType]]:
        cursor = Cursor(tokenize(self.declaration))
        name_type = Cursor(tokenize("VARCHAR2(128)")).tokens
        return cursor.list_of(
            lambda: (cursor.take().value, parse_type(Cursor(name_type) if cursor.done or cursor.at(",") else cursor))
        )


_VIEWS: dict[str, DictionaryView] = {}


def find(name: str, user: User) -> DictionaryView | None:
    name = name.replace("V_$", "V$")
    restricted = name.startswith(("V$", "GV$", "DBA_")) and name != "V$VERSION"
    return None if restricted and not user.may_read_dictionary(name) else _VIEWS.get(name)


def view(name: str, declaration: str) -> Callable[[Producer], Producer]:
    def register(producer: Producer) -> Producer:
        _VIEWS[name] = DictionaryView(name, declaration, producer)
        return producer

    return register


def instance_view(name: str, declaration: str) -> Callable[[Producer], Producer]:
    """Register a view whose rows start with an instance number. GV$ shows all rows, and V$ only the local ones."""

    def register(producer: Producer) -> Producer:
        view(f"GV${name}", f"INST_ID NUMBER, {declaration}")(producer)
        view(f"V${name}", declaration)(
            lambda session: (row[1:] for row in producer(session) if row[0] == session.thread)
        )
        return producer

    return register


def shared_view(name: str, declaration: str) -> Callable[[Producer], Producer]:
    """Every instance shows the same rows, so GV$ repeats them."""

    def register(producer: Producer) -> Producer:
        def repeated(session: Session) -> Iterable[Row]:
            threads = session.database.journal.open_threads
            return ((thread.number, *row) for thread in threads for row in producer(session))

        view(f"GV${name}", f"INST_ID NUMBER, {declaration}")(repeated)
        return view(f"V${name}", declaration)(producer)

    return register


def object_view(
    name: str, declaration: str, *, owner: str = "OWNER", public: bool = True
) -> Callable[[ObjectProducer], ObjectProducer]:
    """Register the DBA_, ALL_ and USER_ forms of a view that describes schema objects."""

    def register(producer: ObjectProducer) -> ObjectProducer:
        def rows(prefix: str, session: Session, table: str | None = None) -> Iterable[Row]:
            for each in (it for it in session.visible_objects().values() if table in (None, it.name)):
                if prefix == "USER" and each.owner == session.user.name:
                    yield from producer(session, each)
                elif prefix == "DBA" or (prefix == "ALL" and _accessible(session.user, each)):
                    yield from ((each.owner, *row) for row in producer(session, each))

        for prefix in ("DBA", "ALL", "USER") if public else ("DBA", "USER"):
            columns, its = (
                declaration if prefix == "USER" else f"{owner}, {declaration}",
                functools.partial(rows, prefix),
            )
            _VIEWS[f"{prefix}_{name}"] = DictionaryView(f"{prefix}_{name}", columns, its, its)
        return producer

    return register


def _accessible(user: User, subject: SchemaObject) -> bool:
    """A privilege on a table says nothing about its columns' types."""
    if isinstance(subject, UserType):
        return (
            user.name == subject.owner
            or user.has("DBA")
            or ("EXECUTE", subject.owner, subject.name) in user.object_grants
        )
    return user.sees(subject.owner, subject.name)


def yes_no(flag: object) -> str:
    return "YES" if flag else "NO"


def y_n(flag: object) -> str:
    return "Y" if flag else "N"
