"""Stored times come from a clock that may have been set back since."""

import math
import time

# Machines that share a pipeline may disagree by so much.
_SKEW_SECONDS = 60


def seconds_since(timestamp: float) -> float:
    """A moment in the future has in truth passed, and nobody knows how long ago. It counts as infinitely old."""
    seconds = time.time() - timestamp
    return math.inf if seconds < -_SKEW_SECONDS else max(0, seconds)
