"""Merges a table's small files, and removes what retention no longer needs. It can be cut short at any point."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from redoline.core.errors import TableError
from redoline.core.hiding import Hiding
from redoline.core.target import Target
from redoline.destinations.archive.chain import BASE, ArchivedChain, Base, Span, chains_in
from redoline.destinations.archive.parquet import Draft
from redoline.destinations.archive.store import UNFINISHED, Folder

_ABANDONED_AFTER = timedelta(days=1)


def merge_small_files(chain: ArchivedChain, file_size: int, directory: Path | None) -> None:
    if not (bases := chain.bases()):
        return
    run: list[Span] = []
    for span in [*_unbroken(chain, bases), None]:
        # A file is merged only if that doubles its size, or every flush would cause the latest large one to be
        # rewritten.
        if span is None or span.size * 2 > file_size or sum(it.size for it in run) >= file_size:
            while len(run) > 1 and run[0].size > sum(it.size for it in run[1:]):
                del run[0]
            if len(run) > 1:
                _merge(chain, run, directory)
            run = []
        if span and span.size * 2 <= file_size:
            run.append(span)
    reached = 0
    for span in sorted(chain.spans(), key=lambda it: (it.first_scn, -it.last_scn)):
        if span.last_scn <= max(reached, bases[0].position.scn):
            (chain.folder / "changes").remove(span.name)
        reached = max(reached, span.last_scn)


def _unbroken(chain: ArchivedChain, bases: list[Base]) -> list[Span]:
    """Return the longest unbroken run of files from a base. A file lost before the latest base does no harm."""
    for base in bases[:-1]:
        with suppress(TableError):
            return chain.spans_after(base.position.scn)
    return chain.spans_after(bases[-1].position.scn)


def expire(table: Folder, current: str, keep: timedelta) -> None:
    """Keep the latest base that is older than `keep`, and all that is later."""
    now, chains = datetime.now(UTC), [(it, it.bases()) for it in chains_in(table)]
    oldest = max((base.time for _, bases in chains for base in bases if base.time <= now - keep), default=None)
    for chain, bases in chains:
        kept = [it for it in bases if not oldest or it.time >= oldest]
        for base in (it for it in bases if it not in kept):
            chain.folder.remove(f"{base.name}.json")
        files = [(it, it.list()) for it in (chain.folder, chain.folder / "changes")]
        # The writer may have begun a chain since `current` was read.
        is_idle = all(it.mtime < now - _ABANDONED_AFTER for it in files[1][1].values())
        if not kept and chain.id != current and (bases or is_idle):
            table.remove(chain.id)
            continue
        for folder, its in files:
            for file, it in its.items():
                is_spare_base = BASE.fullmatch(file) and file not in [base.name for base in kept]
                if is_spare_base or (file.endswith(UNFINISHED) and it.mtime < now - _ABANDONED_AFTER):
                    folder.remove(file)


def reveals(archived: Target, today: Target) -> bool:
    if archived.route != today.route:
        return Hiding.of(today).exceeds(Hiding.of(archived))
    # Earlier releases copied the virtual columns that are computed from hidden ones.
    shown = {it.name for it in archived.source.columns if it.is_virtual and not it.mask}
    return any(it.is_virtual and it.mask and it.name in shown for it in today.source.columns)


def remove_revealing(table: Folder, target: Target, current: str | None) -> None:
    """Remove the chains that show what the target hides, and older chains that have no base to tell by."""
    if Hiding.of(target).exceeds(None):
        for chain in chains_in(table):
            bases = chain.bases()
            # The writer may have begun a chain since `current` was read.
            if reveals(bases[0].target, target) if bases else _is_before(chain, current):
                remove_chain(table, chain)


def _is_before(chain: ArchivedChain, other: str | None) -> bool:
    return not other or (chain.id != other and chain.first_scn <= int(other.partition("-")[0]))


def remove_chain(table: Folder, chain: ArchivedChain) -> None:
    """Remove the bases first, so that a half-removed chain is not mistaken for a whole one."""
    remove_bases(chain, but=None)
    table.remove(chain.id)


def remove_bases(chain: ArchivedChain, *, but: Base | None) -> None:
    names = [it for it in chain.folder.list() if BASE.match(it) and not (but and it.startswith(but.name))]
    for name in sorted(names, key=lambda it: not it.endswith(".json")):
        chain.folder.remove(name)


def _merge(chain: ArchivedChain, spans: list[Span], directory: Path | None) -> None:
    draft = Draft(directory)
    for rows in chain.changes(spans, 0):
        draft.write(rows)
    chain.write_changes(draft, spans[0].first_scn, chain.resume_point(spans[-1]))
