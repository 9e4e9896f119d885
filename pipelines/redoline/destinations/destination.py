"""The runtime's only way to write changes. To add a destination, implement this and list it in `runtime.flush`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from redoline.core.changes import ChangeBatch
from redoline.core.position import Position


class Destination(Protocol):
    """Takes one flush of one table. Delivery is at least once: after a failure the same changes come again."""

    def write(self, batches: Sequence[ChangeBatch]) -> None:
        """Calls may overlap, and come in any order."""

    def commit(self, position: Position, as_of: datetime | None) -> None:
        """Make durable all that was written, which is the table's changes up to this position.

        After `MutationPending` it is called again. After any other error it is not.
        """
