"""The checksum scheme that Oracle and ClickHouse each compute on their own side.

Each value is formatted as at most 64 ASCII characters: text as its MD5, and NULL as an empty string. A row's digest is
the MD5 of those strings. The digest of its key picks its bucket, and a bucket's checksum is the sum of its rows'
digests.

A checksum only says where to look. Rows are then fetched and compared as they would be loaded, so a value that the two
sides format differently costs time, but is never reported as a difference.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from redoline.core.table import NUMBERS, TIMES, Column, Kind
from redoline.core.target import Target

# Oracle concatenates at most 4,000 bytes, and takes at most 1,000 values in an IN list.
_SPELLINGS_PER_DIGEST = 50
_LONGEST_LIST = 1000

# Maps each bucket to its row count and its checksum.
Checksums = dict[int, tuple[int, int]]


@dataclass(frozen=True)
class Buckets:
    """A set of hash buckets: the rows whose key hash, divided by `modulus`, leaves one of `remainders`."""

    modulus: int = 1
    remainders: tuple[int, ...] = (0,)

    def condition(self, key_number: str) -> str:
        if len(self.remainders) in (0, self.modulus):
            return "1 = 1" if self.remainders else "1 = 0"
        lists = (self.remainders[at : at + _LONGEST_LIST] for at in range(0, len(self.remainders), _LONGEST_LIST))
        terms = (f"MOD({key_number}, {self.modulus}) IN ({', '.join(map(str, it))})" for it in lists)
        return f"({' OR '.join(terms)})"


def joined(spellings: Sequence[str], md5: Callable[[str], str]) -> str:
    """Return SQL that concatenates the formatted values, hashing them in groups if there are too many."""
    if len(spellings) > _SPELLINGS_PER_DIGEST:
        groups = (spellings[at : at + _SPELLINGS_PER_DIGEST] for at in range(0, len(spellings), _SPELLINGS_PER_DIGEST))
        return joined([md5(joined(it, md5)) for it in groups], md5)
    return " || '|' || ".join(spellings) + " || '|'"


@dataclass(frozen=True)
class Pair:
    """A column as Oracle has it, and as the target stores it."""

    in_oracle: Column
    stored: Column

    @property
    def is_summed(self) -> bool:
        return self.stored.kind in NUMBERS and not (self.stored.mask or self.stored.clamps or self.stored.opaque_type)

    @property
    def keeps_its_order(self) -> bool:
        families = (NUMBERS, TIMES, [Kind.TEXT], [Kind.BINARY], [Kind.ROWID])
        return not self.stored.mask and any(self.in_oracle.kind in it and self.stored.kind in it for it in families)


def pairs_of(target: Target) -> dict[str, Pair]:
    """Return the columns to compare. One that Oracle has dropped, and the target has kept, is left out."""
    known = {*target.in_oracle.column_names, *target.source.key}
    return {it.name: Pair(target.in_oracle.column(it.name), it) for it in target.stored.columns if it.name in known}
