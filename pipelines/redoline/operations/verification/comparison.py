"""Compares one key range of a table in Oracle with a frozen copy in ClickHouse, as of the copy's SCN."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, takewhile

import pyarrow as pa

from redoline.core.checksums import Buckets, Pair, pairs_of
from redoline.core.key_range import KeyRange
from redoline.core.table import ROWID
from redoline.core.target import Target
from redoline.core.values import as_text, typed
from redoline.core.verdict import Found
from redoline.destinations.clickhouse import checksums as in_clickhouse
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.differences import Differences
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.expressions import later_than
from redoline.destinations.clickhouse.readback import Readback
from redoline.destinations.clickhouse.table_names import clone_table, stage_clone_table
from redoline.destinations.clickhouse.versions import among
from redoline.enrichment.lookup import not_a_key
from redoline.enrichment.projection import Projection
from redoline.operations.rate_limit import limit_rate, rate_limited
from redoline.pipeline import Pipeline
from redoline.sources.oracle import checksums as in_oracle
from redoline.sources.oracle import slices
from redoline.sources.oracle.expressions import is_read_as_lob
from redoline.sources.oracle.selection import select, select_by_key
from redoline.sources.oracle.session import Session

# Each round of narrowing scans the slice again, and splits every differing bucket into this many.
_FAN_OUT = 128
# More buckets than this would not fit in a query, and would mean that too much differs for narrowing to help.
_MOST_BUCKETS = 5000

Batches = Iterable[pa.RecordBatch]


def ordered_key(target: Target) -> list[Pair]:
    """Return the leading columns of the key that both databases sort alike."""
    pairs = pairs_of(target)
    return list(takewhile(lambda it: it.keeps_its_order, (pairs[it.name] for it in target.identity)))


class Comparison:
    """Compares one slice by sums, by checksums or row by row."""

    def __init__(
        self, pipeline: Pipeline, session: Session, engine: Engine, rows: TableRef, keys: KeyRange, scn: int | None
    ) -> None:
        """`rows` is the ClickHouse table to compare. Without an SCN, the session must be in a read-only transaction."""
        self._pipeline, self._session, self._engine = pipeline, session, engine
        target, cutoff = engine.target, engine.cutoff()
        self._projection = Projection(target, engine.client, pipeline.config.hash_secret)
        self._pairs, self._is_last, self._unexpired = pairs_of(target), not keys.high, later_than(cutoff)
        self._key = [self._pairs[it.name] for it in target.identity]

        conditions, binds = slices.within([it.in_oracle for it in ordered_key(target)], keys)
        self._in_slice = list(conditions)
        conditions += self._projection.copied_rows(cutoff)
        selection = replace(self._projection.selection, conditions=tuple(conditions), scn=scn)
        self._oracle = in_oracle.OracleRows(session, selection, binds)

        in_slice = " AND ".join(["1", *in_clickhouse.within([it.stored for it in ordered_key(target)], keys)])
        self._rows = rows
        self._copy = in_clickhouse.CopiedRows(engine.client, self._copied(in_slice))
        self._miscounted = engine.miscounted_keys(rows, f"{in_slice} AND {self._unexpired}")

    def sums(self) -> Found:
        columns, began = [it for it in self._pairs.values() if it.is_summed], time.monotonic()
        rows, exact = self._oracle.sums(columns)
        limit_rate(self._pipeline, rows, time.monotonic() - began)
        copied, totals = self._copy.sums(columns)
        wrong = tuple(
            it.stored.target_name
            for it, *both in zip(columns, exact, totals, strict=True)
            if not in_clickhouse.is_same_sum(it.stored, *both)
        )
        missing, extra = max(rows - copied, 0), max(copied - rows, 0)
        return Found(rows=rows, fetched=1, missing=missing, extra=extra, wrong_sums=wrong) + self._groups()

    def checksums(self) -> Found:
        """Compare by checksums, and save the keys that differ in the table of differences."""
        differences, unspelled = Differences(self._engine.client, self._engine.target), self.unspelled
        if any(it in unspelled for it in self._key):
            found = self.fetch_all(differences)
        else:
            found, suspects = self.fetch_suspects(differences)
            if unspelled:
                others = (f"NOT ({it})" for it in self._in_buckets(suspects))
                found += Found(fetched=self._fetch(differences, [*self._key, *unspelled], *others))
        self.require_unique_keys(differences)
        if self._miscounted:
            differences.add_extra(self._miscounted)
        return found + differences.found() + self._groups()

    def listed_keys(self, keys: TableRef, load_id: str) -> Found:
        """Compare the rows whose keys are listed in the table `keys`. Oracle finds them by its index."""
        engine, names = self._engine, [it.stored.name for it in self._key]
        key = [as_text(self._projection.read[it]) for it in names]

        def rows_of(stored: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
            values = pa.record_batch({it.name: typed(engine.target.in_oracle, it, stored[it.name]) for it in key})
            return select_by_key(self._session, self._oracle.selection, key, values)

        listed = list(Readback(engine, load_id, keys, 0).read(keys.sql, names))
        differences = Differences(engine.client, engine.target)
        copied = self._copied(among(engine.target.identity, keys.sql))
        return self._of_fetched(differences, chain.from_iterable(map(rows_of, listed)), copied, "1")

    def rowids(self, rowids: KeyRange) -> Found:
        """Compare Oracle's rows in this range. The copy has no ROWIDs, so a key that only it has is not found."""
        differences = Differences(self._engine.client, self._engine.target)
        batches = select(self._session, self._oracle.selection, *slices.within([ROWID], rowids))
        return self._of_fetched(differences, batches, self._copy.query, differences.is_fetched)

    @cached_property
    def unspelled(self) -> list[Pair]:
        """The columns for which Oracle cannot compute a checksum."""
        columns = self._pairs.values()
        hashes_lobs = any(is_read_as_lob(it.in_oracle) for it in columns) and in_oracle.may_hash_lobs(self._session)
        return [it for it in columns if not in_oracle.can_spell(it, hashes_lobs=hashes_lobs)]

    def fetch_all(self, differences: Differences) -> Found:
        rows = self.fetch(differences, "1 = 1", "1")
        return Found(rows=rows, fetched=rows)

    def fetch_suspects(self, differences: Differences) -> tuple[Found, Buckets]:
        suspects, found = self._narrowed([it for it in self._pairs.values() if it not in self.unspelled])
        fetched = self.fetch(differences, *self._in_buckets(suspects)) if suspects.remainders else 0
        return found + Found(fetched=fetched), suspects

    def fetch(self, differences: Differences, of_oracle: str, of_copy: str) -> int:
        """Compare whole rows that meet each side's condition."""
        return self._fetch(differences, list(self._pairs.values()), of_oracle, of_copy)

    def set_aside_unfit_rows(self) -> None:
        """Copy Oracle's unfit rows to the exceptions table. No checksum covers them, as the copy should lack them."""
        if fitting := self._projection.fitting_rows:
            selection = replace(self._projection.selection, scn=self._oracle.selection.scn)
            unfit = [*self._in_slice, f"NOT ({' AND '.join(fitting)})"]
            for rows in select(self._session, selection, unfit, self._oracle.binds):
                self._projection.loaded(rows)

    def _in_buckets(self, buckets: Buckets) -> tuple[str, str]:
        of_oracle, of_copy = in_oracle.key_number(self._key), in_clickhouse.key_number(self._key)
        return buckets.condition(of_oracle), buckets.condition(of_copy)

    def _narrowed(self, columns: list[Pair]) -> tuple[Buckets, Found]:
        suspects, rows, fetched = Buckets(), None, 0
        while True:
            modulus, began = suspects.modulus * _FAN_OUT, time.monotonic()
            exact = self._oracle.checksums(self._key, columns, suspects, modulus)
            rows = sum(count for count, _ in exact.values()) if rows is None else rows
            limit_rate(self._pipeline, rows, time.monotonic() - began)
            copied = self._copy.checksums(self._key, columns, suspects, modulus)
            differing = sorted(it for it in exact.keys() | copied.keys() if exact.get(it) != copied.get(it))
            fetched += len(exact)
            if len(differing) <= _MOST_BUCKETS:
                suspects = Buckets(modulus, tuple(differing))
            to_fetch = sum(exact[it][0] for it in differing if it in exact)
            if len(differing) > _MOST_BUCKETS or to_fetch <= 2 * _FAN_OUT * len(differing) or modulus > 2**24:
                return suspects, Found(rows=rows, fetched=fetched)

    def _copied(self, keys: str) -> str:
        return f"SELECT * FROM ({self._engine.source_rows(self._rows, keys)}) WHERE {self._unexpired}"

    def _of_fetched(self, differences: Differences, batches: Batches, copied: str, of_copy: str) -> Found:
        rows = self._add(differences, list(self._pairs.values()), batches, copied, of_copy)
        self.require_unique_keys(differences)
        return Found(rows=rows, fetched=rows) + differences.found()

    def require_unique_keys(self, differences: Differences) -> None:
        if differences.has_fetched_a_key_twice:
            raise not_a_key(self._engine.target.route.source, "some rows share theirs")

    def _fetch(self, differences: Differences, columns: list[Pair], of_oracle: str, of_copy: str) -> int:
        projection, oracle, names = self._projection, self._oracle, [it.stored.name for it in columns]
        read = tuple(projection.read[it] for it in names if it in projection.read)
        batches = select(self._session, replace(oracle.selection, columns=read), [of_oracle], oracle.binds)
        return self._add(differences, columns, batches, self._copy.query, of_copy)

    def _add(self, differences: Differences, columns: list[Pair], batches: Batches, copied: str, of_copy: str) -> int:
        projection, names = self._projection, [it.stored.name for it in columns]
        rows = (projection.shaped(projection.fetched(it), names) for it in rate_limited(self._pipeline, batches))
        return differences.add([it.stored for it in columns], rows, copied, of_copy)

    def _groups(self) -> Found:
        """Compare a rollup's groups. A group's rows may lie in any slice, so this is done with the last slice only."""
        route = self._engine.target.route
        if not self._is_last:
            return Found()
        wrong = self._engine.wrong_groups(clone_table(route), stage_clone_table(route), self._unexpired)
        return Found(wrong_groups=wrong)
