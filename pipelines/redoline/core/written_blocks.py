"""The block numbers of a ClickHouse table's parts, which are recorded to detect lost writes.

Each insert gets the next block number. A merge joins its parts' ranges of numbers, so no merge makes a number go
missing, unless it leaves no row.
"""

from redoline.core.table import Frozen


class ShardBlocks(Frozen):
    """A summary of the block numbers in one shard's parts."""

    # The highest number of any insert or mutation.
    last: int = -1
    # How many numbers the parts' ranges hold.
    count: int = 0
    # A part with this number or a higher one must still exist, since only a later write can remove its rows.
    lasting: int = -1
    # The highest number of any insert, and a hash of its partition's id. An unreplicated server numbers all partitions
    # in one sequence, so a merge in one partition also spans another's numbers, and raises `count`.
    newest: int = -1
    newest_partition: int = 0


class WrittenBlocks(Frozen):
    """A table's block numbers on every shard, at one moment."""

    shards: tuple[ShardBlocks, ...]
    # By the server's clock, in seconds.
    seen_at: int
