"""What a ClickHouse table's parts show of the writes that it has taken.

Each insert gets the next block number. A merge joins its parts' ranges of numbers, so no merge makes a number go
missing, unless it leaves no row.
"""

from redoline.core.table import Frozen


class ShardBlocks(Frozen):
    # The highest number of any insert or mutation.
    last: int = -1
    # How many numbers the parts' ranges hold.
    count: int = 0
    # Some part with this number or a higher one has rows that only a later write can remove.
    lasting: int = -1
    # The highest number of any insert, and a hash of its partition's id. A lone server numbers all partitions together,
    # so a merge in one spans numbers that another holds, and raises `count`.
    newest: int = -1
    newest_partition: int = 0


class WrittenBlocks(Frozen):
    shards: tuple[ShardBlocks, ...]
    # By the server's clock, in seconds.
    seen_at: int
