"""Finds the tables that a pattern matches but that Oracle hides, since the user has no right on them."""

from collections.abc import Iterator

from redoline.core.config.sections import Config
from redoline.core.findings import Finding
from redoline.core.names import TableName
from redoline.sources.oracle import catalog, views
from redoline.sources.oracle.fixes import Fixes
from redoline.sources.oracle.rights import Rights
from redoline.sources.oracle.session import Session

_MOST_NAMED = 5


def unseen_tables(config: Config, session: Session, *, only_if_sure: bool = False) -> Iterator[Finding]:
    if not (patterns := [it for it in config.tables if it.source.is_wild]):
        return
    rights, fixes = Rights(session), Fixes(session.deployment)
    owners = [
        owner
        for owner in catalog.list_owners(session)
        if any(it.source.owner.matches(owner) for it in patterns)
        and not any(rights.has_on_schema(f"{verb} ANY TABLE", owner) for verb in ("SELECT", "READ"))
    ]
    if not owners:
        return
    if not rights.may_read(views.EVERY_TABLE):
        if not only_if_sure:
            yield Finding(
                f"{fixes.user} sees only the tables that it was granted, so one that a pattern comes to match would be "
                "left out without a warning.",
                fixes.placed(fixes.sys_object("SELECT", views.EVERY_TABLE), in_root=session.deployment.mines_from_root),
                blocks=False,
            )
        return
    grants: dict[TableName, str] = {}
    for table in (it for owner in owners for it in catalog.list_tables(session, owner, views.EVERY_TABLE)):
        modes = {it.mode for it in patterns if it.source.matches(table.name)}
        is_left_out = table.is_internal or any(it.matches(table.name) for it in config.exclude)
        if modes and not table.object_id and not is_left_out:
            grants[table.name] = fixes.table("SELECT, FLASHBACK" if "cdc" in modes else "SELECT", table.name)
    if names := sorted(grants):
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        yield Finding(
            f"`tables` matches {', '.join(map(str, names[:_MOST_NAMED]))}{more}, which {fixes.user} may not see, and "
            "so does not copy.",
            fixes.placed("\n".join(grants[it] for it in names)),
            blocks=False,
        )
